// Convolution compiles a convolution, a bias and a ReLU into one kernel for the best device present,
// and checks it against the float64 reference.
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
	g := ops.NewGraph("conv_bias_relu")
	x := g.Input("x", tensor.F16, 8, 64, 28, 28).ChannelsLast()
	w := g.Input("w", tensor.F16, 128, 64, 3, 3).ChannelsLast()
	bias := g.Input("bias", tensor.F16, 1, 128, 1, 1)
	g.Output("y", ops.ReLU(ops.Add(ops.Conv(x, w, ops.Padded(1, 1)), bias)))

	program, err := hipdnn.Compile(ctx, g)
	if err != nil {
		return err
	}
	defer program.Close()
	log.Printf("running on %s (%s)", program.Device().Name, program.Device().Model)
	fmt.Printf("%d operations became %d kernel\n", len(g.Nodes), len(program.Plan().Launches))

	report, err := program.Verify(ctx, 1)
	if err != nil {
		return err
	}
	fmt.Printf("all %d results match the reference\n", report.Elements)
	return nil
}
