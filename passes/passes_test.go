package passes

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir"
	"hipdnn/ops"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func run(t *testing.T, m *ir.Module) *ir.Module {
	t.Helper()
	chip, err := target.Lookup("gfx942")
	require.NoError(t, err)
	require.NoError(t, Run(m, chip, nil))
	return m
}

func TestGolden(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.ir")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			m, err := ir.Parse(string(text))
			require.NoError(t, err)
			testkit.Golden(t, strings.TrimSuffix(path, ".ir")+".golden", run(t, m).String())
		})
	}
}

func TestOrder(t *testing.T) {
	at := func(name string) int { return slices.IndexFunc(allPasses, func(p pass) bool { return p.name == name }) }
	for _, c := range [][3]string{
		{"chunk_delta_rules", "materialise", "it reads its arguments through several views"},
		{"factor_scales", "simplify", "which makes a rounding that may be left out look like one that must not"},
		{"materialise", "sink_views", "every later pass composes index maps, which must be small by then"},
		{"sink_views", "simplify", "with run-time sizes it inverts a reshape or a transpose, but not the two merged"},
		{"slice_buffers", "fuse_horizontally", "which then schedules one kernel for all the rounds of a loop"},
		{"concatenate", "materialise", "it would cut a long concatenation"},
		{"batched_gemv", "integer_gemm", "only what stays a contraction needs an instruction"},
		{"match_attention", "chunk_softmax", "it would no longer know the softmax"},
		{"chunk_variances", "split_k", "which would hide the two sums behind views"},
		{"match_attention", "batched_gemv", "attention with one query is a batch of products with a vector"},
		{"batched_gemv", "merge_conv_groups", "a depthwise convolution needs no zeros"},
		{"simplify", "batched_gemv", "dead contractions need no rewriting, and folded views show the true strides"},
		{"batched_gemv", "split_k", "the reductions that it makes may need splitting"},
		{"batched_gemv", "split_correlations", "it finds the reductions that depthwise gradients have become"},
		{"split_correlations", "split_k", "which would flatten the axis that the taps slide along"},
		{"merge_gradient_groups", "repack", "merged groups are read in whole vectors as they lie"},
		{"integer_gemm", "byte_products", "8-bit integers have instructions of their own"},
		{"match_attention", "byte_attention", "it looks for the scores"},
		{"fuse_horizontally", "directions", "it needs the final order of the launches"},
		{"match_attention", "hoist_slices", "it would cut the queries out of a softmax's products"},
		{"hoist_slices", "batched_gemv", "a product that is left with one row is a GEMV"},
		{"split_floats", "split_k", "which then knows the longer sum"},
		{"repack", "split_k", "the parts of a sum follow its new order"},
		{"atomic_dq", "split_kv", "a dQ that is added in memory needs no splits"},
		{"split_k", "simplify_again", "it stacks views on views"},
		{"simplify_again", "fuse", "only a single view can be recognised as a row's broadcast"},
		{"fuse", "variants", "variants belong to kernels, or their number would multiply"},
		{"split_sorts", "simplify_again", "it stacks views on views"},
		{"inline_norms", "replace_inputs", "a norm's inputs are then read by later kernels"},
		{"match_attention", "split_projections", "it would take the product of one query for a projection"},
		{"split_projections", "split_k", "which hides a GEMV behind a reduction"},
		{"match_attention", "extend_epilogues", "it looks for a softmax in the scores' own order"},
		{"fuse", "replace_inputs", "it needs the order of the kernels"},
		{"replace_inputs", "variants", "it would take one variant for a late reader of what another has replaced"},
		{"variants", "atomics", "it makes split sums too"},
		{"fuse", "atomics", "it looks for a kernel that only adds up parts"},
		{"atomics", "workspace", "it drops the parts' temporary"},
		{"atomics", "fuse_horizontally", "it knows a function by all of its nodes"},
		{"fuse_horizontally", "workspace", "the temporaries of subkernels are alive together"},
		{"fuse", "workspace", "it makes the temporaries"},
	} {
		assert.True(t, 0 <= at(c[0]) && at(c[0]) < at(c[1]), "%s must precede %s: %s", c[0], c[1], c[2])
	}
}

func TestFusion(t *testing.T) {
	type input func(dims ...int) *ops.Tensor
	for name, c := range map[string]struct {
		kernels, workspace int
		build              func(in input) []*ops.Tensor
	}{
		"a diamond with two outputs": {1, 0, func(in input) []*ops.Tensor {
			e := ops.Exp(in(64, 64))
			return []*ops.Tensor{ops.Add(ops.Tanh(e), ops.Sqrt(e)), e}
		}},
		"reductions that share their input": {1, 0, func(in input) []*ops.Tensor {
			x := in(64, 64)
			return []*ops.Tensor{ops.Mean(x, 1), ops.Mean(ops.Mul(x, x), 1)}
		}},
		"a norm that also writes its input": {1, 0, func(in input) []*ops.Tensor {
			x := ops.Add(in(64, 64), in(64, 64))
			return []*ops.Tensor{ops.Mul(x, ops.Rsqrt(ops.Mean(ops.Mul(x, x), 1))), x}
		}},
		"reductions over other axes": {2, 64 * 4, func(in input) []*ops.Tensor {
			x := in(64, 64)
			return []*ops.Tensor{ops.Sum(ops.Sub(x, ops.Mean(x, 1)), 0)}
		}},
		"a prologue and two epilogues": {1, 0, func(in input) []*ops.Tensor {
			y := ops.MatMul(ops.ReLU(in(64, 64)), in(64, 64))
			return []*ops.Tensor{ops.Exp(y), ops.Add(y, in(1, 64))}
		}},
		"two products that share an operand": {1, 0, func(in input) []*ops.Tensor {
			x := in(64, 64)
			return []*ops.Tensor{ops.Mul(ops.Swish(ops.MatMul(x, in(64, 96))), ops.MatMul(x, in(64, 96)))}
		}},
		"a prologue that many tiles would repeat": {2, 4096 * 4096 * 2, func(in input) []*ops.Tensor {
			return []*ops.Tensor{ops.MatMul(ops.GELU(in(4096, 4096)), in(4096, 4096))}
		}},
		"a dequantised operand": {1, 0, func(in input) []*ops.Tensor {
			return []*ops.Tensor{
				ops.MatMul(in(4096, 4096),
					ops.Dequantize(in(4096, 4096).As(tensor.F4E2M1).Ordered(1, 0), in(128, 4096), 32, 1)),
			}
		}},
		"quantising": {1, 0, func(in input) []*ops.Tensor {
			y, scale := ops.Quantize(in(64, 64), 32, tensor.F8E4M3, tensor.F8E8M0)
			return []*ops.Tensor{y, scale}
		}},
		"statistics of a convolution": {2, 2 * 256 * 64 * 4, func(in input) []*ops.Tensor {
			y := ops.Conv(in(64, 64, 32, 32).ChannelsLast(), in(64, 64, 1, 1), ops.ConvParams{})
			return []*ops.Tensor{y, ops.Sum(y, 0, 2, 3), ops.Sum(ops.Mul(y, y), 0, 2, 3)}
		}},
		"a norm's gradient": {2, 2 * 512 * 1024 * 4, func(in input) []*ops.Tensor {
			op := ops.Apply(&ops.LayerNormBackwardOp{DY: in(16384, 1024), X: in(16384, 1024), Scale: in(1024)})
			return []*ops.Tensor{op.DX, op.DScale, op.DBias}
		}},
		"heads split off a product": {1, 0, func(in input) []*ops.Tensor {
			return []*ops.Tensor{ops.Transpose(ops.Reshape(ops.MatMul(in(64, 64), in(64, 64)), 64, 4, 16), 1, 0, 2)}
		}},
		"a chain that needs two buffers at a time": {6, 2 * 64 * 64 * 2, func(in input) []*ops.Tensor {
			y := in(64, 64)
			for range 6 {
				y = ops.ReLU(ops.MatMul(y, in(64, 64)))
			}
			return []*ops.Tensor{y}
		}},
	} {
		g := ops.NewGraph(name)
		for _, y := range c.build(func(dims ...int) *ops.Tensor { return g.Input("", tensor.F16, dims...) }) {
			g.Output("", y)
		}
		m, err := g.Lower()
		require.NoError(t, err)
		assert.Len(t, run(t, m).Funcs, c.kernels, name)
		assert.Equal(t, c.workspace, m.WorkspaceBytes(), name)
	}
}

func TestLiveTemporariesNeverOverlap(t *testing.T) {
	for seed := range 500 {
		m, err := testkit.Graphs().Example(seed).Lower()
		require.NoError(t, err)
		first, last := map[*ir.Buffer]int{}, map[*ir.Buffer]int{}
		for i, f := range run(t, m).Funcs {
			for _, n := range f.Nodes {
				if n.Buffer != nil && n.Buffer.Role == ir.Temp {
					last[n.Buffer] = i
					if n.Op == ir.OpStore {
						first[n.Buffer] = i
					}
				}
			}
		}
		for a := range first {
			for b := range first {
				together := a != b && first[a] <= last[b] && first[b] <= last[a]
				require.False(t, together && a.Offset < b.Offset+b.Bytes() && b.Offset < a.Offset+a.Bytes(), "%v", m)
			}
		}
	}
}
