// Buffers keeps data on the device between runs. It steps the Fibonacci recurrence as a matrix product,
// with each run's output as the next one's input.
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
	g := ops.NewGraph("step")
	g.Output("next", ops.MatMul(g.Input("state", tensor.I32, 1, 2), g.Input("rule", tensor.I32, 2, 2)))
	program, err := hipdnn.Compile(ctx, g)
	if err != nil {
		return err
	}
	defer program.Close()

	// Bind allocates and uploads. Buffers from Device.Alloc, or from another library, serve as well.
	bound, err := program.Bind(map[string]*tensor.Array{
		"state": tensor.From(tensor.I32, []int{0, 1}, 1, 2),
		"rule":  tensor.From(tensor.I32, []int{0, 1, 1, 1}, 2, 2),
	})
	if err != nil {
		return err
	}
	defer bound.Close()

	// Execute takes buffers in the order of program.Plan().Tensors. It only queues work.
	state, rule, next := bound.Buffers[0], bound.Buffers[1], bound.Buffers[2]
	for range 30 {
		if err := program.Execute(0, bound.Workspace, state, rule, next); err != nil {
			return err
		}
		state, next = next, state
	}

	result := tensor.NewArray(tensor.I32, 1, 2)
	if err := program.Device().Download(result.Data, state); err != nil {
		return err
	}
	fmt.Println(tensor.Values[int](result))
	return nil
}
