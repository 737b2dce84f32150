package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"hipdnn/jit"
)

func TestOnlyNamesCommentsAndSpacingAreIgnored(t *testing.T) {
	for _, c := range []struct {
		backend         jit.Backend
		source          string
		same, different [][2]string
	}{
		{
			backend: jit.HIP,
			source: `// A comment.
				void scale(f32* data, f32 factor, f32 other) {
				const f32 y = data[0] * factor; data[1] = expf(y); asm("nop"); }`,
			same:      [][2]string{{"data", "x_ptr"}, {"A comment", "Another"}, {"; ", ";\n"}, {"scale", "kernel0"}},
			different: [][2]string{{"* factor", "* other"}, {"[1]", "[2]"}, {"expf", "logf"}, {"nop", "trap"}},
		},
		{
			backend: jit.LLVM,
			source: "define void @k(i32 %a, i32 %b) { ; a comment\nentry:\n\t%sum = add i32 %a, %b\n" +
				"\tbr label %entry\n}",
			same:      [][2]string{{"sum", "total"}, {"entry", "start"}, {"a comment", ""}},
			different: [][2]string{{"add", "mul"}, {"%a, %b\n", "%a, %a\n"}},
		},
	} {
		want := normalise(c.source, c.backend)
		for _, edit := range c.same {
			assert.Equal(t, want, normalise(strings.ReplaceAll(c.source, edit[0], edit[1]), c.backend), edit)
		}
		for _, edit := range c.different {
			assert.NotEqual(t, want, normalise(strings.ReplaceAll(c.source, edit[0], edit[1]), c.backend), edit)
		}
	}
}
