// Quantized stores a layer's weights in 4 bits with a scale for each block, and expands them inside the matrix product.
package main

import (
	"context"
	"fmt"
	"log"
	"slices"

	"hipdnn"
	"hipdnn/ops"
	"hipdnn/tensor"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	const inputs, outputs, block = 64, 2, 32
	weights := tensor.NewArray(tensor.F32, outputs, inputs)
	for i := range weights.Len() {
		weights.Set(i, float64(i%4*(1+i/block)))
	}
	g := ops.NewGraph("quantize")
	codes, scales := ops.Quantize(g.Const("w", weights), block, tensor.F4E2M1, tensor.F8E8M0)
	g.Output("codes", codes)
	g.Output("scales", scales)
	stored, err := once(ctx, g, nil)
	if err != nil {
		return err
	}
	fmt.Println("scales:", tensor.Values[float32](stored["scales"]))

	g = ops.NewGraph("layer")
	w := ops.Dequantize(g.Const("codes", stored["codes"]), g.Const("scales", stored["scales"]), block)
	g.Output("y", ops.MatMul(g.Input("x", tensor.BF16, 1, inputs), ops.Transpose(w, 1, 0)))
	y, err := once(ctx, g, map[string]*tensor.Array{
		"x": tensor.From(tensor.BF16, slices.Repeat([]int{1}, inputs), 1, inputs),
	})
	if err != nil {
		return err
	}
	fmt.Println("y:", tensor.Values[float32](y["y"]))
	return nil
}

func once(ctx context.Context, g *ops.Graph, inputs map[string]*tensor.Array) (map[string]*tensor.Array, error) {
	program, err := hipdnn.Compile(ctx, g)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	return program.Run(inputs)
}
