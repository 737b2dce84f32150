// Softmax writes a softmax as five operations, which fuse into one kernel, and runs it on Go slices.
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
	g := ops.NewGraph("softmax")
	x := g.Input("x", tensor.F32, 2, 3)
	e := ops.Exp(ops.Sub(x, ops.Reduce(ops.ReduceMax, x, -1)))
	g.Output("y", ops.Div(e, ops.Sum(e, -1)))

	program, err := hipdnn.Compile(ctx, g)
	if err != nil {
		return err
	}
	defer program.Close()

	outputs, err := program.Run(map[string]*tensor.Array{
		"x": tensor.From(tensor.F32, []float32{1, 2, 3, 1000, 1000, 0}, 2, 3),
	})
	if err != nil {
		return err
	}
	fmt.Printf("%.3f\n", tensor.Values[float32](outputs["y"]))
	return nil
}
