package hipdnn_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/internal/build"
	"hipdnn/internal/testkit"
	"hipdnn/internal/tuner"
	"hipdnn/internal/tuning"
	"hipdnn/ir"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/verify"
)

func scheduled(t *testing.T, g *ops.Graph, arch, record string, choices *ir.Choices) *build.Unit {
	t.Helper()
	u, err := build.New(arch, jit.HIP)
	require.NoError(t, err)
	u.TuningFile, u.Choices = record, choices
	require.NoError(t, u.Schedule(g, nil))
	return u
}

// One graph poses a problem of each kind, so that each round tries an option for all of them.
func TestEveryOptionGivesTheRightResult(t *testing.T) {
	t.Parallel()
	b := newBatch("options", tensor.BF16)
	b.out(ops.Sum(ops.MatMul(b.in(270, 520), b.in(520, 264)), 0))
	b.out(ops.Attention(b.in(1, 1, 150, 64), b.in(1, 1, 300, 64), b.in(1, 1, 300, 64), ops.AttentionParams{CausalBottomRight: true}))
	inputs, err := verify.Inputs(b.Graph, 1)
	require.NoError(t, err)
	for name, step := range map[string]int{"host:sm_90": 2, "host:gfx950": 7, "host:gfx1151": 17} {
		device, err := runtime.Open(name)
		require.NoError(t, err)
		offers := scheduled(t, b.Graph, name, "", &ir.Choices{}).Choices.Offered
		require.GreaterOrEqual(t, len(offers), 4)
		for round := 0; round < len(offers[1].Options); round += step {
			picked := map[string]string{}
			for _, o := range offers {
				if !strings.HasPrefix(o.Problem, "parts") || round == step {
					picked[o.Problem] = o.Options[round%len(o.Options)]
				}
			}
			p, err := scheduled(t, b.Graph, name, "", &ir.Choices{Picked: picked}).Compile(t.Context())
			require.NoError(t, err)
			e, err := device.Load(p)
			require.NoError(t, err)
			err = verify.CheckOnce(t.Context(), b.Graph, e, inputs)
			require.NoError(t, err, "%s: %v", name, picked)
			require.NoError(t, e.Close())
		}
	}
}

func TestARecordSteersLaterCompiles(t *testing.T) {
	g, file := product(), filepath.Join(t.TempDir(), "tuning.json")
	plain := scheduled(t, g, "gfx942", file, &ir.Choices{})
	offer := plain.Choices.Offered[1]
	require.NoError(t, tuning.Save(file, "gfx942", offer.Problem, "64 x 64 x 64, 4 waves, 2 stages"))
	assert.Contains(t, scheduled(t, g, "gfx942:xnack-", file, nil).Source(), "tiles of 32 x 64 x 64")
	assert.NotContains(t, plain.Source(), "tiles of 32 x 64 x 64")

	require.NoError(t, tuning.Save(file, "gfx942", offer.Problem, "an option of another release"))
	assert.Equal(t, plain.Source(), scheduled(t, g, "gfx942", file, nil).Source())
	for _, damaged := range []string{`{"version": 1, "chips": {"gfx942": 7`, `{"version": 2}`} {
		require.NoError(t, os.WriteFile(file, []byte(damaged), 0o600))
		assert.Equal(t, plain.Source(), scheduled(t, g, "gfx942", file, nil).Source())
	}
	require.NoError(t, tuning.Save(file, "host", "a", "b"))
	aside, err := filepath.Glob(file + ".*.old")
	require.NoError(t, err)
	assert.Len(t, aside, 1, "a record that cannot be read is kept")
}

func TestTuningKeepsWhatItFoundWhenInterrupted(t *testing.T) {
	t.Parallel()
	b, file := newBatch("tuned", tensor.F32), filepath.Join(t.TempDir(), "tuning.json")
	b.out(ops.MatMul(b.in(8, 256), b.in(256, 8)))
	device, err := runtime.Open("host")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	problems := 0
	result, err := tuner.Job{Graph: b.Graph, Device: device, Backend: jit.HIP, File: file, Budget: time.Hour, Progress: func(line string) {
		if problems += strings.Count(line, "options"); problems == 2 {
			cancel()
		}
	}}.Run(ctx)
	require.ErrorIs(t, err, context.Canceled)
	assert.Positive(t, result.After)
	entries := func() int {
		var record struct{ Chips map[string]map[string]string }
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &record))
		return len(record.Chips["host"])
	}
	assert.Equal(t, 1, entries())

	p, err := hipdnn.Compile(t.Context(), b.Graph, hipdnn.WithDevice("host"), hipdnn.WithTuning(time.Hour), hipdnn.WithTuningFile(file))
	require.NoError(t, err)
	defer p.Close()
	assert.Equal(t, 2, entries())
	_, err = p.Verify(t.Context(), 3)
	require.NoError(t, err)
}

// On a GPU, a race in a pipeline shows as bits that change. A second graph sums each output's words, so that little is downloaded.
func TestAThousandRunsGiveTheSameBits(t *testing.T) {
	name := testkit.Devices()[0]
	if strings.HasPrefix(name, "host") {
		t.Skip("HIPDNN_TEST_DEVICES must start with a GPU")
	}
	for _, g := range workloads(t, "full") {
		inputs, err := verify.Inputs(g, 1)
		require.NoError(t, err)
		p := compile(t, g, name)
		bound, err := p.Bind(inputs)
		require.NoError(t, err)
		sums, buffers := newBatch("sums", tensor.I32), []runtime.Buffer(nil)
		total := sums.in(1)
		for i, x := range p.Plan().Tensors {
			if x.Output {
				total, buffers = ops.Add(total, ops.Sum(sums.in(x.Bytes()/4))), append(buffers, bound.Buffers[i])
			}
		}
		sums.out(total)
		adder := compile(t, sums.Graph, name)
		memory, err := p.Device().Alloc(512 + adder.Plan().WorkspaceBytes)
		require.NoError(t, err)
		seen, word := map[string]bool{}, make([]byte, 4)
		for range 1000 {
			require.NoError(t, errors.Join(bound.Execute(0),
				adder.Execute(0, memory.Slice(512, memory.Bytes-512), slices.Concat([]runtime.Buffer{memory.Slice(0, 4)}, buffers, []runtime.Buffer{memory.Slice(256, 4)})...),
				p.Device().Download(word, memory.Slice(256, 4))))
			seen[string(word)] = true
		}
		assert.Len(t, seen, 1, g.Name)
		require.NoError(t, errors.Join(bound.Close(), memory.Close()))
	}
}
