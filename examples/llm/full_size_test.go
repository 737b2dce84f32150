package main

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// fullSize needs a GPU, and the folder that `bench/checkpoints.py llama FOLDER --full` has filled.
func fullSize(t testing.TB) options {
	folder := os.Getenv("HIPDNN_TEST_CHECKPOINT")
	if folder == "" {
		t.Skip("set HIPDNN_TEST_CHECKPOINT")
	}
	return options{
		folder: folder, precision: "bf16", cacheTokens: 4096, chunkTokens: 4096, temperature: 0.7, topK: 50, topP: 0.9,
	}
}

func TestFullSizeLogitsAgreeWithTransformers(t *testing.T) {
	o := fullSize(t)
	var expected []expectation
	require.NoError(t, readJSON(o.folder, "expected.json", &expected))
	agreesInBFloat16(t, o, expected[0].Tokens, expected[0].Logits)
	o.fourBit = true
	agreesInBFloat16(t, o, expected[0].Tokens, expected[0].FourBitLogits)
}

func TestTenThousandTokensLeaveMemoryFlat(t *testing.T) {
	const count = 10_000
	o := fullSize(t)
	o.cacheTokens = count + pageSize
	g, held := start(t, o, 1), []int(nil)
	g.EndTokens = nil
	require.NoError(t, g.generate(t.Context(), [][]int{{1}}, count, func(int, int) {
		held = append(held, g.session.Bytes())
	}))
	require.Len(t, held, count)
	require.Len(t, slices.Compact(held[1:]), 1)
}

// BenchmarkToken times the tokens that follow 1,024 cached ones, with the cache's write, the sampling and the copy to
// the host. Each sequence of the batch gets one.
func BenchmarkToken(b *testing.B) {
	const cached, warmUp = 1024, 1 + burst
	for _, c := range []struct {
		batch   int
		fourBit bool
	}{{1, false}, {1, true}, {32, false}} {
		o := fullSize(b)
		o.fourBit, o.cacheTokens = c.fourBit, max(o.cacheTokens, 2*cached*c.batch)
		g := start(b, o, c.batch)
		g.EndTokens = nil
		b.Run(fmt.Sprintf("batch=%d/4bit=%t", c.batch, c.fourBit), func(b *testing.B) {
			emitted := 0
			prompts := slices.Repeat([][]int{countTo(cached)}, c.batch)
			require.NoError(b, g.generate(b.Context(), prompts, warmUp+b.N, func(int, int) {
				emitted++
				if emitted == warmUp*c.batch {
					b.ResetTimer()
				}
			}))
		})
	}
}

func BenchmarkPrompt(b *testing.B) {
	g, prompt := start(b, fullSize(b), 1), countTo(2048)
	read := func() {
		_, err := g.readPrompt(b.Context(), newPageTable(1, g.pages), 0, prompt)
		require.NoError(b, err)
	}
	read()
	for b.Loop() {
		read()
	}
}

func countTo(length int) (tokens []int) {
	for token := range length {
		tokens = append(tokens, token)
	}
	return tokens
}

// BenchmarkWarmStart times all that comes before the prompt, once the compiler's cache is full.
func BenchmarkWarmStart(b *testing.B) {
	o := fullSize(b)
	open := func() {
		g, err := newGenerator(b.Context(), o, 1)
		require.NoError(b, err)
		require.NoError(b, g.close())
	}
	open()
	for b.Loop() {
		open()
	}
}
