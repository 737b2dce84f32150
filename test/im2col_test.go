package test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir/kernel"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// windowGraphs each have a convolution, or a gradient of one, whose image TMA can gather.
func windowGraphs() (graphs []*ops.Graph) {
	forward := func(name string, x, w []int, p ops.ConvParams) {
		b := newBatch(name, tensor.BF16)
		b.out(ops.Conv(b.in(x...).ChannelsLast(), b.in(w...).ChannelsLast(), p)).ChannelsLast()
		graphs = append(graphs, b.Graph)
	}
	with := func(p ops.ConvParams, stride, dilation []int) ops.ConvParams {
		p.Stride, p.Dilation = stride, dilation
		return p
	}
	forward("padded", []int{3, 64, 9, 11}, []int{40, 64, 3, 3}, ops.Padded(1, 1))
	forward("one image, split along K", []int{1, 192, 7, 9}, []int{64, 192, 3, 3}, ops.Padded(1, 1))
	forward("half lines", []int{2, 96, 9, 7}, []int{40, 96, 3, 3}, ops.ConvParams{})
	forward("strided and dilated", []int{3, 64, 15, 12}, []int{40, 64, 3, 2}, with(
		ops.ConvParams{PrePadding: []int{2, 0}, PostPadding: []int{1, 3}}, []int{2, 3}, []int{1, 2}))
	forward("a strided point", []int{3, 128, 13, 14}, []int{40, 128, 1, 1}, with(ops.Padded(0, 0), []int{2, 2}, nil))
	forward("flipped groups", []int{2, 128, 7, 9}, []int{96, 64, 3, 3},
		ops.ConvParams{PrePadding: []int{1, 1}, PostPadding: []int{1, 1}, Mode: ops.Convolution})
	forward("a line", []int{3, 64, 45}, []int{40, 64, 5}, with(ops.Padded(4), []int{2}, []int{2}))
	forward("a volume", []int{2, 64, 5, 3, 7}, []int{40, 64, 3, 3, 3}, ops.Padded(1, 1, 1))

	for name, stride := range map[string][]int{"gradients": nil, "strided gradients": {2, 2}} {
		b, p := newBatch(name, tensor.F16), with(ops.Padded(1, 1), stride, nil)
		x, w := b.in(5, 64, 18, 22).ChannelsLast(), b.in(64, 64, 3, 3).ChannelsLast()
		dy := b.in(ops.Conv(x, w, p).Dims...).ChannelsLast()
		dx, dw := ops.WithDims(x.Dims...), ops.WithDims(w.Dims...)
		b.out(ops.Apply(&ops.ConvDataGradOp{DY: dy, W: w, DX: dx, ConvParams: p}).DX).ChannelsLast()
		b.out(ops.Apply(&ops.ConvFilterGradOp{X: x, DY: dy, DW: dw, ConvParams: p}).DW).ChannelsLast()
		graphs = append(graphs, b.Graph)
	}

	b := newBatch("run-time sizes", tensor.F16)
	x := b.in(b.Dim("batch", 1, 3), 64, b.Dim("height", 8, 21), b.Dim("width", 8, 20)).ChannelsLast()
	halved := ops.Conv(x, b.in(64, 64, 3, 3).ChannelsLast(), with(ops.Padded(1, 1), []int{2, 2}, nil))
	b.out(ops.Conv(halved, b.in(40, 64, 3, 3).ChannelsLast(), ops.Padded(1, 1))).ChannelsLast()
	return append(graphs, b.Graph)
}

func TestTMAGathersWindows(t *testing.T) {
	t.Parallel()
	isIm2col := func(load *kernel.TMALoad) bool { return len(load.Offsets) > 0 }
	for _, g := range windowGraphs() {
		t.Run(g.Name, func(t *testing.T) {
			t.Parallel()
			u := onFewUnits(t, g, "sm_90", 16)
			for _, k := range u.Distinct() {
				if len(kernel.Statements[*kernel.WGMMA](k)) > 0 {
					assert.True(t, slices.ContainsFunc(kernel.Statements[*kernel.TMALoad](k), isIm2col), k.Summary)
				}
			}
			require.Contains(t, u.Source(), "tma_load_im2col")
			require.NoError(t, verifyUnit(t, g, u))
		})
	}
}

func TestThreadsGatherAnImageThatIsLessAlignedThanTMANeeds(t *testing.T) {
	t.Parallel()
	b := newBatch("half aligned", tensor.BF16)
	x := b.in(3, 64, 9, 11).ChannelsLast()
	x.Alignment = 8
	b.out(ops.Conv(x, b.in(40, 64, 3, 3).ChannelsLast(), ops.Padded(1, 1))).ChannelsLast()
	u := onFewUnits(t, b.Graph, "sm_90", 16)
	assert.NotContains(t, u.Source(), "tma_load_im2col")
	require.NoError(t, verifyUnit(t, b.Graph, u))
}
