// Plan runs a plan file on a safetensors file. It links no compiler package, and loads no compiler.
//
//	hipdnnc compile graph.json --arch gfx942,host -o graph.plan
//	go run ./examples/plan graph.plan in.safetensors
package main

import (
	"fmt"
	"log"
	"os"

	"hipdnn/format/tensorfile"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: plan GRAPH.plan INPUTS.safetensors")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(planPath, inputsPath string) error {
	data, err := os.ReadFile(planPath)
	if err != nil {
		return err
	}
	program, err := runtime.LoadFile(data, "")
	if err != nil {
		return err
	}
	defer program.Close()

	if data, err = os.ReadFile(inputsPath); err != nil {
		return err
	}
	inputs, err := tensorfile.Unmarshal(data)
	if err != nil {
		return err
	}
	outputs, err := program.Run(inputs)
	if err != nil {
		return err
	}
	for _, t := range program.Plan().Tensors {
		if t.Output {
			values := tensor.Values[float64](outputs[t.Name])
			fmt.Printf("%s on %s starts with %.8g\n", t.Name, program.Device().Name, values[:min(len(values), 4)])
		}
	}
	return nil
}
