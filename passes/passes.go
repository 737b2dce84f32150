// Package passes rewrites a module of tensor IR until each of its functions can be one kernel.
package passes

import (
	"fmt"

	"hipdnn/ir"
	"hipdnn/target"
)

type pass struct {
	name string
	run  func(m *ir.Module, chip *target.Chip)
	// takesWorkspace marks a pass that only trades workspace for speed, and is left out under a tight limit.
	takesWorkspace bool
}

// TestOrder holds the reasons for this order.
var allPasses = []pass{
	{name: "chunk_delta_rules", run: chunkDeltaRules, takesWorkspace: true},
	{name: "factor_scales", run: factorScales},
	{name: "concatenate", run: concatenateInPlace},
	{name: "materialise", run: materialise},
	{name: "sink_views", run: sinkViews},
	{name: "simplify", run: simplify},
	{name: "split_sorts", run: splitSorts},
	{name: "match_attention", run: matchAttention},
	{name: "hoist_slices", run: hoistSlices},
	{name: "split_projections", run: splitProjections},
	{name: "extend_epilogues", run: extendEpilogues},
	{name: "chunk_softmax", run: chunkSoftmax, takesWorkspace: true},
	{name: "chunk_variances", run: chunkVariances, takesWorkspace: true},
	{name: "batched_gemv", run: batchedGEMVToReduction},
	{name: "merge_conv_groups", run: mergeConvGroups, takesWorkspace: true},
	{name: "merge_gradient_groups", run: mergeGradientGroups, takesWorkspace: true},
	{name: "split_correlations", run: splitCorrelations, takesWorkspace: true},
	{name: "integer_gemm", run: accumulateInIntegers},
	{name: "byte_products", run: chooseByteProducts, takesWorkspace: true},
	{name: "byte_attention", run: chooseByteAttention},
	{name: "split_floats", run: splitFloats, takesWorkspace: true},
	{name: "repack", run: repack, takesWorkspace: true},
	{name: "split_k", run: splitK, takesWorkspace: true},
	{name: "atomic_dq", run: markAtomicDQ, takesWorkspace: true},
	{name: "split_kv", run: splitKV, takesWorkspace: true},
	{name: "simplify_again", run: simplify},
	{name: "fuse", run: fuse},
	{name: "inline_norms", run: inlineNorms},
	{name: "replace_inputs", run: replaceInputs},
	{name: "variants", run: makeVariants},
	{name: "atomics", run: addAtomically},
	{name: "slice_buffers", run: sliceBuffers},
	{name: "fuse_horizontally", run: fuseHorizontally, takesWorkspace: true},
	{name: "directions", run: alternateDirections},
	{name: "workspace", run: assignWorkspace},
}

// Run fuses a module of one function for a chip, in place. It verifies the module after each pass,
// and then calls after, unless that is nil.
func Run(m *ir.Module, chip *target.Chip, after func(pass string)) error {
	if len(m.Funcs) != 1 {
		return fmt.Errorf("the module has %d functions, but the passes start from one", len(m.Funcs))
	}
	if err := m.Verify(); err != nil {
		return fmt.Errorf("before the passes: %w", err)
	}
	frugal := m.Funcs[0].IsFrugal()
	for _, p := range allPasses {
		if !frugal || !p.takesWorkspace {
			p.run(m, chip)
		}
		if err := m.Verify(); err != nil {
			return fmt.Errorf("compiler bug: after pass %s: %w", p.name, err)
		}
		if after != nil {
			after(p.name)
		}
	}
	return nil
}

// Separate sends every value that one operation of the graph hands to another through memory, so that nothing fuses.
func Separate(m *ir.Module) {
	shared := map[*ir.Node]bool{}
	for _, n := range m.Funcs[0].Nodes {
		for _, a := range n.Args {
			shared[a] = shared[a] || a.Origin != n.Origin && len(a.Args) > 0
		}
	}
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		f.Add(n)
		if shared[old] {
			return f.Apply(ir.OpMaterialise, n)
		}
		return n
	})
}
