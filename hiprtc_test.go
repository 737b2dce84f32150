package hipdnn_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/codegen/hip"
	"hipdnn/internal/build"
	"hipdnn/internal/testkit"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/target"
)

// compileForAMD compiles graphs with real hipRTC, all in one file, and reads the disassembly.
func compileForAMD(t *testing.T, graphs []*ops.Graph) {
	testkit.NeedHipRTC(t)
	for _, arch := range testkit.AMDChips {
		t.Run(arch, func(t *testing.T) {
			var kernels []*kernel.Kernel
			matrix := map[string]bool{}
			for _, g := range graphs {
				u, err := build.Schedule(g, arch)
				require.NoError(t, err)
				for i, k := range u.Kernels {
					k.Name, kernels = fmt.Sprint(k.Name, "_", len(kernels)), append(kernels, k)
					matrix[k.Name] = slices.ContainsFunc(u.Module.Funcs[i].Nodes, func(n *ir.Node) bool {
						return n.Op == ir.OpContract && n.Args[0].Type.Size() == 2
					})
				}
			}
			chip, err := target.Lookup(arch)
			require.NoError(t, err)
			compiler, err := jit.New(arch)
			require.NoError(t, err)
			listing, err := compiler.Assembly(t.Context(), hip.Source(chip, kernels...), kernels)
			require.NoError(t, err)

			found := regexp.MustCompile(`(?m)^(\w+): .* (\d+) of scratch\n((?: .*\n)+)`).FindAllStringSubmatch(listing, -1)
			require.Len(t, found, len(kernels))
			for _, parts := range found {
				name, scratch, code := parts[1], parts[2], parts[3]
				assert.Equal(t, "0", scratch, "%s uses scratch memory", name)
				if matrix[name] {
					assert.True(t, regexp.MustCompile(`v_(mfma|wmma)_f32_16x16x16_?b?f16`).MatchString(code), "%s has no matrix instruction", name)
				}
			}
		})
	}
}

func TestHipRTCCompilesTheWorkloads(t *testing.T) {
	t.Parallel()
	compileForAMD(t, slices.Concat(workloads(t, "small"), workloads(t, "full")))
}

func TestHipRTCCompilesTheOperations(t *testing.T) {
	t.Parallel()
	compileForAMD(t, slices.Concat(pointwiseGraphs(), reductionGraphs(), matMulGraphs(), convGraphs()))
}

func TestHipRTCCompilesTheCorpus(t *testing.T) {
	t.Parallel()
	compileForAMD(t, corpus(t))
}

// LLVM installs signal handlers, which must not take Go's place.
func TestGoStillCatchesSignalsAfterHipRTC(t *testing.T) {
	compileForAMD(t, []*ops.Graph{workload(t, "small", "swiglu")})
	assert.Panics(t, func() {
		var nowhere []*int
		*append(nowhere, nil)[0] = 1
	})
}
