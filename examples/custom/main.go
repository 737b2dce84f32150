// Custom registers an operation of its own, and passes it a scalar that changes from run to run.
package main

import (
	"context"
	"errors"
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

// softCap limits x smoothly to between -limit and limit.
func softCap(_ *ops.Graph, inputs []*ops.Tensor, _ []byte) ([]*ops.Tensor, error) {
	if len(inputs) != 2 {
		return nil, errors.New("it takes the values and the limit")
	}
	x, limit := inputs[0], inputs[1]
	return []*ops.Tensor{ops.Mul(ops.Tanh(ops.Div(x, limit)), limit)}, nil
}

func run(ctx context.Context) error {
	if err := ops.Register("example.soft_cap", softCap); err != nil {
		return err
	}
	g := ops.NewGraph("custom")
	g.Output("y", ops.Custom("example.soft_cap", nil, g.Input("x", tensor.F32, 3), g.Param("limit", tensor.F32)))

	program, err := hipdnn.Compile(ctx, g)
	if err != nil {
		return err
	}
	defer program.Close()

	for _, limit := range []float32{1, 50} {
		outputs, err := program.Run(map[string]*tensor.Array{
			"x": tensor.From(tensor.F32, []float32{-1, 0, 1000}), "limit": tensor.From(tensor.F32, []float32{limit}),
		})
		if err != nil {
			return err
		}
		fmt.Printf("%.2f\n", tensor.Values[float32](outputs["y"]))
	}
	return nil
}
