package test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir/kernel"
	"hipdnn/ops"
	"hipdnn/tensor"
)

func TestFragmentsAreReadAcrossTheStepsBarrier(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, arch string
		kind       tensor.Type
		build      func(b batch)
	}{
		{"doubles with a short last step", "sm_90", tensor.F64, func(b batch) {
			b.out(ops.MatMul(b.in(260, 90), b.in(90, 130)))
		}},
		{"doubles of a run-time length", "sm_90", tensor.F64, func(b batch) {
			length := b.Dim("length", 5, 300)
			b.out(ops.MatMul(b.in(260, length).Ordered(1, 0), b.in(length, 130)))
		}},
		{"a gate of halves", "sm_80", tensor.F16, func(b batch) {
			x := b.in(260, 328)
			b.out(ops.Mul(b.linear(x, b.in(136, 328)), b.linear(x, b.in(136, 328))))
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			b := newBatch(c.name, c.kind)
			c.build(b)
			u := onFewUnits(t, b.Graph, c.arch, 2)
			multipliedBeforeABarrier := false
			for _, loop := range kernel.Statements[*kernel.For](u.Kernels[0]) {
				multiplied := false
				kernel.Walk(loop.Body, func(slot *kernel.Stmt) {
					switch (*slot).(type) {
					case *kernel.MMA:
						multiplied = true
					case *kernel.Barrier:
						multipliedBeforeABarrier = multipliedBeforeABarrier || multiplied
					}
				})
			}
			assert.True(t, multipliedBeforeABarrier, u.Kernels[0].Summary)
			require.NoError(t, verifyUnit(t, b.Graph, u))
		})
	}
}

func TestOnlyLoadsIntoRegistersArePinnedOnNVIDIA(t *testing.T) {
	t.Parallel()
	for kind, pins := range map[tensor.Type]int{tensor.F32: 1, tensor.F16: 0} {
		b := newBatch("pinned", kind)
		b.out(b.linear(b.in(40, 200), b.in(40, 200)))
		u := onFewUnits(t, b.Graph, "sm_80", 1)
		assert.Len(t, kernel.Statements[*kernel.WarpSync](u.Kernels[0]), pins, kind)
	}
}
