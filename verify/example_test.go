package verify_test

import (
	"context"
	"fmt"
	"log"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/verify"
)

func ExampleReference() {
	g := ops.NewGraph("row_sums")
	g.Output("y", ops.Sum(g.Input("x", tensor.F32, 2, 3), 1))
	outputs, err := verify.Reference(context.Background(), g, map[string]*tensor.Array{
		"x": tensor.From(tensor.F32, []float32{1, 2, 3, 4, 5, 6}, 2, 3),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outputs["y"].At(0), outputs["y"].At(1))
	// Output: 6 15
}
