package test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/driver/tuner"
	"hipdnn/internal/driver/tuning"
	"hipdnn/ir/tunable"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func scheduled(t *testing.T, g *ops.Graph, arch, record string, choices *tunable.Choices) *build.Unit {
	t.Helper()
	u, err := build.New(arch, jit.HIP)
	require.NoError(t, err)
	u.TuningFile, u.Choices = record, choices
	require.NoError(t, u.Schedule(g, nil))
	return u
}

// One graph poses a problem of each kind, so that each round tries an option for all of them.
func TestEveryOptionGivesTheRightResult(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	b := newBatch("options", tensor.BF16)
	b.out(ops.Sum(ops.MatMul(b.in(270, 520), b.in(520, 264)), 0))
	b.out(ops.Attention(b.in(1, 1, 150, 64), b.in(1, 1, 300, 64), b.in(1, 1, 300, 64),
		ops.AttentionParams{CausalBottomRight: true}))
	inputs, err := verify.Inputs(b.Graph, 1)
	require.NoError(t, err)
	for name, step := range map[string]int{"host:sm_90": 2, "host:gfx950": 7, "host:gfx1151": 17} {
		device, err := runtime.Open(name)
		require.NoError(t, err)
		offers := scheduled(t, b.Graph, name, "", &tunable.Choices{}).Choices.Offered
		require.GreaterOrEqual(t, len(offers), 4)
		for round := 0; round < len(offers[1].Options); round += step {
			if !testkit.Turn(name, round/step, 2) {
				continue
			}
			picked := map[tunable.Problem]tunable.Option{}
			for _, o := range offers {
				if o.Options[0].Splits == 0 || round == step {
					picked[o.Problem] = o.Options[round%len(o.Options)]
				}
			}
			p, err := scheduled(t, b.Graph, name, "", &tunable.Choices{Picked: picked}).Compile(t.Context())
			require.NoError(t, err)
			e, err := device.Load(p)
			require.NoError(t, err)
			err = verify.CheckOnce(t.Context(), b.Graph, e, inputs)
			require.NoError(t, err, "%s: %v", name, picked)
			require.NoError(t, e.Close())
		}
	}
}

// A record may hold any option at all. One that is accepted must give the right result.
func TestRandomOptionsAreRefusedOrRight(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(testkit.Seed(), 0))
	oneOf := func(values ...int) int { return values[random.IntN(len(values))] }
	draw := func(kind tunable.Kind, hopper bool) tunable.Option {
		o := tunable.Option{
			M: oneOf(16, 32, 64, 128, 256), N: oneOf(16, 32, 64, 128, 256), Waves: oneOf(1, 2, 4, 8),
			Stages: oneOf(1, 2, 3, 5, 8),
		}
		switch kind {
		case tunable.GEMMSplit, tunable.AttentionSplit:
			return tunable.Option{Splits: oneOf(1, 3, 4)}
		case tunable.AttentionTile:
			o.Q = []tunable.Residence{
				tunable.InGlobalMemory, tunable.InSharedMemory, tunable.InRegisters,
			}[random.IntN(3)]
			o.HeadDimSplits, o.WGMMA = oneOf(1, 1, 2, 8), hopper && oneOf(0, 1) == 1
		case tunable.GEMMTile:
			o.K = oneOf(4, 16, 32, 64, 128, 256)
			if hopper {
				o.Specialization = []tunable.Specialization{"", tunable.Cooperative, tunable.PingPong}[random.IntN(3)]
				o.Multicast = oneOf(0, 1) == 1
			}
		}
		return o
	}
	chips := []string{"host:gfx942", "host:sm_90", "host:gfx1100", "host:gfx1030", "host:gfx1201"}
	for round := range *optionRounds {
		name := chips[round%len(chips)]
		b := newBatch("options", []tensor.Type{tensor.BF16, tensor.F16, tensor.F32}[random.IntN(3)])
		b.out(ops.MatMul(b.in(270, 264), b.in(264, 264)))
		b.out(ops.Attention(b.in(1, 1, 150, 64), b.in(1, 1, 300, 64), b.in(1, 1, 300, 64),
			ops.AttentionParams{Causal: true}))
		// Draw again for each problem until its option is legal.
		choices := &tunable.Choices{Picked: map[tunable.Problem]tunable.Option{}}
		var u *build.Unit
		for settled := false; !settled; {
			choices.Offered, settled = nil, true
			u = scheduled(t, b.Graph, name, "", choices)
			for _, o := range choices.Offered {
				if !o.Recorded || o.Illegal {
					choices.Picked[o.Problem], settled = draw(o.Problem.Kind, name == "host:sm_90"), false
				}
			}
		}
		p, err := u.Compile(t.Context())
		require.NoError(t, err, "%s: %v", name, choices.Picked)
		device, err := runtime.Open(name)
		require.NoError(t, err)
		e, err := device.Load(p)
		require.NoError(t, err, "%s: %v", name, choices.Picked)
		_, err = verify.CheckSeed(t.Context(), b.Graph, e, 1)
		assert.NoError(t, errors.Join(err, e.Close()), "%s: %v", name, choices.Picked)
	}
}

var optionRounds = flag.Int("options.rounds", 2, "how many sets of random tuning options to try")

func TestARecordSteersLaterCompiles(t *testing.T) {
	g, file := product(), filepath.Join(t.TempDir(), "tuning.json")
	plain := scheduled(t, g, "gfx942", file, &tunable.Choices{})
	offer := plain.Choices.Offered[1]
	require.NoError(t,
		tuning.Save(file, "gfx942", offer.Problem, tunable.Option{M: 64, N: 64, K: 64, Waves: 4, Stages: 2}))
	assert.Contains(t, scheduled(t, g, "gfx942:xnack-", file, nil).Source(), "tiles of 32 x 64 x 64")
	assert.NotContains(t, plain.Source(), "tiles of 32 x 64 x 64")

	require.NoError(t,
		tuning.Save(file, "gfx942", offer.Problem, tunable.Option{M: 32, N: 32, K: 128, Waves: 2, Stages: 4}))
	assert.Contains(t, scheduled(t, g, "gfx942", file, nil).Source(), "tiles of 32 x 32 x 128 in 4 stages",
		"it is legal, though not offered")

	require.NoError(t,
		tuning.Save(file, "gfx942", offer.Problem, tunable.Option{M: 48, N: 64, K: 64, Waves: 4, Stages: 2}))
	assert.Equal(t, plain.Source(), scheduled(t, g, "gfx942", file, nil).Source())
	for _, damaged := range []string{`{"version": 1, "chips": {"gfx942": 7`, `{"version": 3}`} {
		require.NoError(t, os.WriteFile(file, []byte(damaged), 0o600))
		assert.Equal(t, plain.Source(), scheduled(t, g, "gfx942", file, nil).Source())
	}
	require.NoError(t, tuning.Save(file, "host", offer.Problem, tunable.Option{}))
	aside, err := filepath.Glob(file + ".*.old")
	require.NoError(t, err)
	assert.Len(t, aside, 1, "a record that cannot be read is kept")
}

func TestTuningKeepsWhatItFoundWhenInterrupted(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	b, file := newBatch("tuned", tensor.F32), filepath.Join(t.TempDir(), "tuning.json")
	b.out(ops.MatMul(b.in(8, 256), b.in(256, 8)))
	device, err := runtime.Open("host")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	problems := 0
	result, err := tuner.Job{Graph: b.Graph, Device: device, Backend: jit.HIP, File: file, Budget: time.Hour,
		Progress: func(line string) {
			problems += strings.Count(line, "options")
			if problems == 2 {
				cancel()
			}
		}}.Run(ctx)
	require.ErrorIs(t, err, context.Canceled)
	assert.Positive(t, result.After)
	entries := func() int {
		picked, err := tuning.Load(file, "host")
		require.NoError(t, err)
		return len(picked)
	}
	assert.Equal(t, 1, entries())

	p, err := hipdnn.Compile(t.Context(), b.Graph, hipdnn.WithDevice("host"), hipdnn.WithTuning(time.Hour),
		hipdnn.WithTuningFile(file))
	require.NoError(t, err)
	defer p.Close()
	assert.Equal(t, 2, entries())
	_, err = p.Verify(t.Context(), 3)
	require.NoError(t, err)
}

var repeatedGraphs = flag.String("repeat.graphs", "testdata/workloads/full/*.json",
	"the files that TestAThousandRunsGiveTheSameBits runs")

// On a GPU, a race in a pipeline shows as bits that change. A second graph sums each output's words, so that little is
// downloaded.
func TestAThousandRunsGiveTheSameBits(t *testing.T) {
	name := testkit.Devices()[0]
	if strings.HasPrefix(name, "host") {
		t.Skip("HIPDNN_TEST_DEVICES must start with a GPU")
	}
	paths, err := filepath.Glob(*repeatedGraphs)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Log(path)
		g, err := hipdnn.ReadGraph(path)
		require.NoError(t, err)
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
				adder.Execute(0, memory.Slice(512, memory.Bytes-512),
					slices.Concat([]runtime.Buffer{memory.Slice(0, 4)}, buffers,
						[]runtime.Buffer{memory.Slice(256, 4)})...),
				p.Device().Download(word, memory.Slice(256, 4))))
			seen[string(word)] = true
		}
		assert.Len(t, seen, 1, g.Name)
		require.NoError(t, errors.Join(bound.Close(), memory.Close()))
	}
}
