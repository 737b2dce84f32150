package test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/ir"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// transformerStep is the forward and the backward pass of one block, whose residuals are floats.
func transformerStep(kind tensor.Type, sequences, length, heads, headSize int) *ops.Graph {
	b := newBatch("transformer_step", kind)
	width := heads * headSize
	var weights []*ops.Tensor
	weight := func(dims ...int) *ops.Tensor {
		weights = append(weights, b.in(dims...))
		return weights[len(weights)-1]
	}
	linear := func(x *ops.Tensor, outputs int) *ops.Tensor {
		return ops.Add(ops.MatMul(x, weight(x.Dims[2], outputs)), weight(outputs)).As(b.kind)
	}
	norm := func(x *ops.Tensor) *ops.Tensor {
		return ops.LayerNorm(x, weight(width), weight(width), 1e-5).As(b.kind)
	}

	x := weight(sequences, length, width).As(tensor.F32)
	qkv := ops.Transpose(ops.Reshape(linear(norm(x), 3*width), sequences, length, 3*heads, headSize), 0, 2, 1, 3)
	part := func(i int) *ops.Tensor { return ops.Slice(qkv, 1, i*heads, (i+1)*heads) }
	mixed := ops.Attention(part(0), part(1), part(2), ops.AttentionParams{Causal: true}).As(b.kind)
	x = ops.Add(x, linear(ops.Reshape(ops.Transpose(mixed, 0, 2, 1, 3), x.Dims...), width))
	x = ops.Add(x, linear(ops.GELU(linear(norm(x), 4*width)).As(b.kind), width))
	for _, gradient := range ops.Gradients(ops.Sum(ops.Mul(x, b.in(x.Dims...))), weights...) {
		b.out(gradient)
	}
	return b.Graph
}

// autocastForward is a feed-forward layer as PyTorch traces it under autocast. What its backward pass needs are
// outputs, in the shapes of their views.
func autocastForward(sequences, length, width int) *ops.Graph {
	b := newBatch("autocast_forward", tensor.BF16)
	saved := func(x *ops.Tensor) *ops.Tensor { return b.out(ops.Cast(x, b.kind)) }
	float := func(dims ...int) *ops.Tensor { return b.in(dims...).As(tensor.F32) }
	linear := func(x *ops.Tensor, outputs int) *ops.Tensor {
		rows := saved(ops.Reshape(x, sequences*length, -1))
		return ops.MatMul(rows, saved(float(x.Dims[2], outputs))).As(b.kind)
	}
	x := float(sequences, length, width)
	for range 2 {
		inner := ops.Reshape(b.out(linear(ops.LayerNorm(x, float(width), float(width), 1e-5), 4*width)),
			sequences, length, -1)
		swish := ops.Mul(inner, ops.Sigmoid(inner))
		x = b.out(ops.Add(x, ops.Reshape(linear(swish, width), x.Dims...))).As(tensor.F32)
	}
	return b.Graph
}

// logitGradients multiplies a softmax over an odd vocabulary along each of its axes, so it is repacked twice.
func logitGradients(tokens, vocabulary, width int) *ops.Graph {
	b := newBatch("logit_gradients", tensor.BF16)
	p := ops.Softmax(b.in(tokens, vocabulary)).As(b.kind)
	b.out(ops.MatMul(p, b.in(vocabulary, width)))
	b.out(ops.MatMul(ops.Transpose(p, 1, 0), b.in(tokens, width)))
	return b.Graph
}

func trainingGraphs() []*ops.Graph {
	return []*ops.Graph{transformerStep(tensor.F16, 2, 12, 2, 16), autocastForward(3, 7, 24)}
}

// On gfx90a, gradients in half are multiplied as bfloat16, which leaves the bounds too wide to check these.
func TestTrainingSteps(t *testing.T) {
	t.Parallel()
	for _, g := range trainingGraphs() {
		onOneOf(t, g.Name, []string{"host", "host:gfx942", "host:gfx1201/llvm", "host:sm_90"}, 1,
			func(t *testing.T, device string) { checkOn(t, g, device) })
	}
}

func temporariesOf(u *build.Unit, leastElements int) []*ir.Buffer {
	return slices.DeleteFunc(slices.Clone(u.Module.Buffers), func(b *ir.Buffer) bool {
		return b.Role != ir.Temp || b.Bytes() < leastElements*b.Type.Size()
	})
}

func TestOnlyResidualsCrossKernelsAsFloats(t *testing.T) {
	const sequences, length, heads, headSize = 32, 1024, 12, 64
	for _, u := range schedules(t, transformerStep(tensor.BF16, sequences, length, heads, headSize)) {
		floats, assembled := 0, 0
		for _, b := range temporariesOf(u, sequences*length*heads*headSize) {
			if b.Type == tensor.F32 {
				floats++
			}
			if b.Assembled {
				assembled++
			}
		}
		assert.Equal(t, 2, floats, "the residual between the two halves, and its gradient, on %s", u.Arch)
		assert.Equal(t, 1, assembled, "the gradients of Q, K and V, on %s", u.Arch)
	}
}

func TestSavedActivationsAreTheOnlyCopies(t *testing.T) {
	for _, u := range schedules(t, autocastForward(32, 512, 768)) {
		assert.Empty(t, temporariesOf(u, 1), u.Arch)
		assert.Len(t, u.Kernels, 7, "one for all weights, and a norm and two GEMMs for each layer, on %s", u.Arch)
	}
}

func TestBothGradientsOfManyLogitsShareOneCopy(t *testing.T) {
	for _, u := range schedules(t, logitGradients(8192, 4001, 768)) {
		assert.Len(t, temporariesOf(u, 8192*4001), 1, u.Arch)
	}
}

// droppedProjection saves the mask of a dropout, which has other dims than the GEMM before it.
func droppedProjection() *ops.Graph {
	b := newBatch("dropped_projection", tensor.BF16)
	y := ops.Reshape(ops.MatMul(b.in(3*40, 64), b.in(64, 72)), 3, 40, 72)
	draws := ops.Uniform(b.in(1).As(tensor.I64), b.in(1).As(tensor.I64), y.Dims...)
	kept := b.out(ops.Pointwise(ops.ModeCmpGe, draws, b.Scalar(0.25))).As(tensor.Bool)
	b.out(ops.Mul(y, kept))
	return b.Graph
}

func TestAnEpilogueStoresTheMaskThatItComputes(t *testing.T) {
	for _, u := range schedules(t, droppedProjection()) {
		assert.Len(t, u.Kernels, 1, u.Arch)
	}
	check(t, droppedProjection())
}

func TestAReductionDoesNotRepack(t *testing.T) {
	for _, u := range schedules(t, logitGradients(4096, 4001, 768)) {
		require.Len(t, temporariesOf(u, 4096*4001), 2, u.Arch)
		for _, f := range u.Module.Funcs {
			reduces := slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpReduce })
			for _, b := range temporariesOf(u, 4096*4001) {
				assert.False(t, reduces && len(f.Accesses(ir.OpStore, b)) > 0, u.Arch)
			}
		}
	}
}

func TestColumnSumsOfLongRowsFitInSharedMemory(t *testing.T) {
	b := newBatch("column_sums", tensor.I8)
	x := b.in(1024, 4096)
	centred := ops.Cast(ops.Sub(x, ops.Sum(x, 1)), tensor.F32)
	b.out(ops.Sum(centred, 0)).As(tensor.F32)
	b.out(ops.Sum(ops.Mul(centred, centred), 0)).As(tensor.F32)
	u, err := build.Schedule(b.Graph, "gfx1030", jit.HIP)
	require.NoError(t, err)
	assert.NoError(t, u.Kernels[0].Verify(u.Chip))
}

func TestTheLastStepsOfSmallSumsShareALaunch(t *testing.T) {
	const layers = 8
	b := newBatch("bias_gradients", tensor.BF16)
	x := b.in(16384, 768)
	for range layers {
		x = ops.MatMul(x, b.in(768, 768)).As(b.kind)
		b.out(ops.Sum(x, 0))
	}
	for _, u := range schedules(t, b.Graph) {
		assert.Len(t, u.Kernels, layers+1, u.Arch)
	}
}
