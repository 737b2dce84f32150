package ops_test

import (
	"errors"
	"fmt"

	"hipdnn/ops"
	"hipdnn/tensor"
)

func ExampleConv() {
	g := ops.NewGraph("convolution")
	image := g.Input("image", tensor.F16, 8, 64, 56, 56).ChannelsLast()
	filters := g.Input("filters", tensor.F16, 128, 64, 3, 3).ChannelsLast()
	fmt.Println(ops.Conv(image, filters, ops.Padded(1, 1)).Dims)
	// Output: [8 128 56 56]
}

// Four query heads share each head of K and V here, which is grouped-query attention.
func ExampleAttention() {
	g := ops.NewGraph("attention")
	q := g.Input("q", tensor.BF16, 1, 32, 512, 128)
	k, v := g.Input("k", tensor.BF16, 1, 8, 512, 128), g.Input("v", tensor.BF16, 1, 8, 512, 128)
	fmt.Println(ops.Attention(q, k, v, ops.AttentionParams{Causal: true}).Dims)
	// Output: [1 32 512 128]
}

// Builders return no error. The graph keeps the first, and reports it when it is finalized or compiled.
func ExampleGraph_Finalize() {
	g := ops.NewGraph("mismatch")
	g.Output("y", ops.MatMul(g.Input("x", tensor.F32, 2, 3), g.Input("w", tensor.F32, 4, 5)))
	_, err := g.Finalize()
	fmt.Println(errors.Is(err, ops.ErrShape))
	// Output: true
}
