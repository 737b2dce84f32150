package hipdnn_test

import (
	"context"
	"fmt"
	"log"

	"hipdnn"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// linear is y = relu(x·w), which compiles to one kernel.
func linear() *ops.Graph {
	g := ops.NewGraph("linear")
	g.Output("y", ops.ReLU(ops.MatMul(g.Input("x", tensor.F32, 2, 2), g.Input("w", tensor.F32, 2, 1))))
	return g
}

func ExampleCompile() {
	program, err := hipdnn.Compile(context.Background(), linear())
	if err != nil {
		log.Panic(err)
	}
	defer program.Close()
	outputs, err := program.Run(map[string]*tensor.Array{
		"x": tensor.From(tensor.F32, []float32{1, 2, -3, -4}, 2, 2),
		"w": tensor.From(tensor.F32, []float32{10, 1}, 2, 1),
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(outputs["y"].At(0), outputs["y"].At(1))
	// Output: 12 0
}

// An emulated chip runs the source that hipRTC would get, so no GPU is needed.
func ExampleWithDevice() {
	program, err := hipdnn.Compile(context.Background(), linear(), hipdnn.WithDevice("host:gfx942"))
	if err != nil {
		log.Panic(err)
	}
	defer program.Close()
	fmt.Println(program.Plan().Arch, len(program.Plan().Launches))
	// Output: host:gfx942 1
}

func ExampleWithKnob() {
	program, err := hipdnn.Compile(context.Background(), linear(), hipdnn.WithKnob("hipdnn_go.fusion", 0))
	if err != nil {
		log.Panic(err)
	}
	defer program.Close()
	fmt.Println(len(program.Plan().Launches), "launches")
	// Output: 2 launches
}

func ExampleProgram_Verify() {
	ctx := context.Background()
	program, err := hipdnn.Compile(ctx, linear())
	if err != nil {
		log.Panic(err)
	}
	defer program.Close()
	const seed = 1
	_, err = program.Verify(ctx, seed)
	fmt.Println("error:", err)
	// Output: error: <nil>
}

func ExampleReadGraph() {
	g, err := hipdnn.ReadGraph("testdata/workloads/small/linear_bias_gelu.json")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(g.Name, "has", len(g.Nodes), "nodes")
	// Output: linear_bias_gelu has 3 nodes
}
