package test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
)

func depthwise(images int) *ops.Graph {
	b := newBatch("depthwise", tensor.F16)
	b.out(ops.Conv(b.in(images, 96, 27, 27).ChannelsLast(), b.in(96, 1, 5, 5), ops.Padded(2, 2))).ChannelsLast()
	return b.Graph
}

func TestASmallStencilHasAllItsRowsInFlight(t *testing.T) {
	t.Parallel()
	const rolled = `unroll 1\s+for \(int tap`
	for _, arch := range []string{"gfx942", "gfx1201", "sm_90"} {
		small, err := build.Schedule(depthwise(1), arch, jit.HIP)
		require.NoError(t, err)
		assert.Contains(t, small.Source(), "4 x 2 for each thread", arch)
		assert.NotRegexp(t, rolled, small.Source(), arch)

		large, err := build.Schedule(depthwise(512), arch, jit.HIP)
		require.NoError(t, err)
		assert.Contains(t, large.Source(), "7 x 4 for each thread", arch)
		assert.Regexp(t, rolled, large.Source(), arch)
	}
}

func TestASmallStencilAgreesWithTheReference(t *testing.T) {
	checkInTurns(t, 3, []*ops.Graph{depthwise(1)})
}

// Neither 545 rows nor 109 columns divide into whole parts and runs.
func TestAPaddedFilterGradientHasNoSelectionsOrBranchesOnDivisions(t *testing.T) {
	t.Parallel()
	for _, arch := range []string{"gfx942", "sm_90"} {
		u, err := build.Schedule(filterGradient(tensor.F16, []int{5, 80, 109, 109}, 1, 7, 1), arch, jit.HIP)
		require.NoError(t, err)
		assert.Contains(t, u.Source(), "outputs, 7 x ", arch)
		assert.NotRegexp(t, `\? mul_\d+ :`, u.Source(), arch)
		assert.NotRegexp(t, `load<.*&&[^&]*% 109`, u.Source(), arch)
	}
}

// Only a product of loads is zero where they are. Anything else must be padded after it has been computed.
func TestAStencilPadsWhatItComputes(t *testing.T) {
	image := func(b batch) *ops.Tensor { return b.in(1, 64, 33, 33).ChannelsLast() }
	var graphs []*ops.Graph
	for name, prologue := range map[string]func(b batch) *ops.Tensor{
		"product":     func(b batch) *ops.Tensor { return ops.Mul(image(b), image(b).As(tensor.F16)) },
		"sum":         func(b batch) *ops.Tensor { return ops.Add(image(b), b.Scalar(1)) },
		"exponential": func(b batch) *ops.Tensor { return ops.Exp(image(b)) },
	} {
		b := newBatch(name, tensor.F32)
		b.out(ops.Conv(prologue(b), b.in(64, 1, 3, 3), ops.Padded(1, 1))).ChannelsLast()
		graphs = append(graphs, b.Graph)
	}
	checkInTurns(t, 3, graphs)
}

func TestRealCompilersTakeSmallAndPaddedStencils(t *testing.T) {
	compileInTurns(t, 2, func(*testing.T) []*ops.Graph {
		return []*ops.Graph{depthwise(1), filterGradient(tensor.F16, []int{5, 80, 109, 109}, 1, 7, 1)}
	})
}
