package ir

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/tensor/index"
)

const sample = `module "a \"b\" [#c]"

@0 = input f16[10] strides=[1] align=16 uid=0 "x y"
@1 = output f32[10] strides=[2] align=4 uid=7

func "f"
  %0 = load f16[10] @0
  %1 = view f16[10,3] %0 map=[d0 + d1 - 1] valid=[d0 + d1 - 1 < 10] value=-Inf
  %2 = contract f32[10] %1 %1 axes=[1] "n"
  %3 = cast f32[10,3] %1
  %4 = reduce f32[10] %3 combine=max axes=[1]
  %5 = lt bool[10] %2 %4
  %6 = select f32[10] %5 %2 %4
  %7 = may_round f32[10] %6 storage=bf16
  %8 = index i32[10] map=[d0 / 2]
  %9 = store f32[10] %7 @1
`

func TestTextRoundTrips(t *testing.T) {
	m, err := Parse(strings.ReplaceAll(sample, "\n", " # a comment\r\n"))
	require.NoError(t, err)
	assert.Equal(t, sample, m.String())
}

func TestEachRuleRejects(t *testing.T) {
	for _, c := range [][3]string{
		{"module ", "modul ", "expected module"},
		{"input f16", "inlet f16", "unknown role"},
		{"strides=[1]", "strides=[1, 1]", "a stride for each"},
		{"align=4", "align=3", "power of two"},
		{"%3 = cast", "%2 = cast", "defined twice"},
		{"= cast", "= melt", `line 10: unknown operation "melt"`},
		{"f32[10,3] %1", "f32[10,3] %5", "no attribute, earlier value or buffer"},
		{"f32[10,3] %1", "f32[10,0] %1", "positive dims"},
		{"f32[10,3] %1", "f32[10,3] %1 %1", "takes 1 arguments, not 2"},
		{"load f16[10]", "load f16[9]", "a buffer of the same shape"},
		{"%8 = index i32[10] map=[d0 / 2]", "%8 = load f32[10] @1", "no earlier function stores"},
		{"%8 = index i32[10] map=[d0 / 2]", "%8 = store f16[10] %0 @0", "an input, or stored twice"},
		{"%9 = store f32[10] %7 @1", "", "@1 is never stored"},
		{"%7 @1", "%5 @1", "an argument of the same shape"},
		{"%7 @1", "%7 @1\n%10 = neg f32[10] %9", "no earlier value"},
		{"index i32", "index f32", "must be i32"},
		{"d0 / 2", "d1", "only known variables"},
		{"map=[d0 + d1 - 1]", "map=[d0, d1]", "an index for each of its axes"},
		{"< 10", "< 0", "not positive"},
		{"lt bool", "lt f32", "gives bool"},
		{"lt bool[10] %2", "lt bool[10] %0", "argument 0 is f16[10], not f32[10]"},
		{"lt bool[10] %2 %4", "lt bool[10] %0 %0", "not defined for f16"},
		{"lt bool[10] %2 %4", "not f32[10] %2", "not defined for f32"},
		{"%5 %2 %4", "%2 %2 %4", "not bool[10]"},
		{"may_round f32", "bitcast f64", "types of one size"},
		{"storage=bf16", "", "storage type"},
		{"combine=max", "combine=sub", "to combine with"},
		{"contract f32", "contract f16", "not defined for f16"},
		{"%1 %1 axes", "%1 %0 axes", "one rank, and of one type"},
		{"max axes=[1]", "max axes=[2]", "must ascend within rank 2"},
		{"max axes=[1]", "max axes=[0]", "3 elements remain, not 10"},
	} {
		require.Contains(t, sample, c[0])
		_, err := Parse(strings.Replace(sample, c[0], c[1], 1))
		assert.ErrorContains(t, err, c[2], c[1])
	}
}

func TestDamagedTextNeverPanics(t *testing.T) {
	for cut := range sample {
		for _, text := range []string{sample[:cut], sample[:cut] + sample[cut+1:], sample[:cut] + "[" + sample[cut:]} {
			require.NotPanics(t, func() { _, _ = Parse(text) }, text)
		}
	}
}

func TestReshapedKeepsRowMajorOrder(t *testing.T) {
	shapes := [][]index.Dim{
		index.Dims(24), index.Dims(2, 12), index.Dims(1, 6, 1, 4), index.Dims(4, 3, 2, 1), index.Dims(2, 3, 4),
	}
	for _, from := range shapes {
		for _, to := range shapes {
			for n := range 24 {
				at := Reshaped(index.Unflatten(index.Const(n), from), from, to)
				require.Equal(t, index.Unflatten(index.Const(n), to), at)
			}
		}
	}
}
