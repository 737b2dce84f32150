// Experts looks up embeddings for some tokens, and multiplies each group of them by the weights of its own expert.
package main

import (
	"context"
	"fmt"
	"log"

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
	g := ops.NewGraph("experts")
	embeddings := g.Const("embeddings", tensor.From(tensor.F16, []int{1, 0, 0, 1, 1, 1}, 3, 2))
	weights := g.Const("weights", tensor.From(tensor.F16, []int{1, 2, 10, 20}, 2, 2, 1))
	tokens := ops.Gather(embeddings, 0, g.Input("tokens", tensor.I32, 1, 4))
	g.Output("y", ops.GroupedMatMul(tokens, weights, g.Input("starts", tensor.I32, 2)))

	program, err := hipdnn.Compile(ctx, g)
	if err != nil {
		return err
	}
	defer program.Close()

	// The groups are data: they change without a recompile.
	for _, starts := range [][]int{{0, 1}, {0, 3}} {
		outputs, err := program.Run(map[string]*tensor.Array{
			"tokens": tensor.From(tensor.I32, []int{2, 0, 1, 2}, 1, 4), "starts": tensor.From(tensor.I32, starts),
		})
		if err != nil {
			return err
		}
		fmt.Println(tensor.Values[float32](outputs["y"]))
	}
	return nil
}
