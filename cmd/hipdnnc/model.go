package main

import (
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"hipdnn/format/onnx"
	"hipdnn/tensor"
)

var precisions = map[string]tensor.Type{"float": tensor.F32, "half": tensor.F16, "bfloat16": tensor.BF16}

func addModelFlags(c *cobra.Command) {
	c.Flags().StringArray("dim", nil,
		"a symbolic dimension: batch=8, batch=1,8 for several sizes, or seq=1..4096 for a range (64..1024:32 in "+
			"steps of 32); where a dim has a range, values say at which sizes to run")
	c.Flags().StringArray("typical", nil, "values within a range that deserve a schedule of their own, as seq=1,512")
	choiceFlag(c, "precision", "float", "the type of an ONNX model's float weights and products",
		"float", "half", "bfloat16")
	c.Flags().String("bind", "", "tensor file with those inputs of an ONNX model that decide its shapes")
}

// readModel returns a graph for each size of an ONNX model. The examples may be nil.
func readModel(c *cobra.Command, path string, data []byte, examples map[string]*tensor.Array) (all []input, err error) {
	options := onnx.Options{
		Precision: precisions[c.Flag("precision").Value.String()], Inputs: map[string]*tensor.Array{},
	}
	if file := c.Flag("bind").Value.String(); file != "" {
		bound, err := readTensors(c, file)
		if err != nil {
			return nil, err
		}
		options.Inputs = bound.arrays
	}
	maps.Copy(options.Inputs, examples)
	flags, err := readDimFlags(c)
	if err != nil {
		return nil, err
	}
	runAt := map[string][]int{}
	for _, name := range slices.Sorted(maps.Keys(flags.ranges)) {
		options.Ranges = append(options.Ranges, flags.ranges[name])
		if values := flags.values[name]; values != nil {
			runAt[name] = values
		}
		delete(flags.values, name)
		delete(flags.typical, name)
	}
	if len(flags.typical) > 0 {
		return nil, badUsage("--typical needs a range for %q in --dim", slices.Sorted(maps.Keys(flags.typical)))
	}
	dims, err := combinations(flags.values)
	if err != nil {
		return nil, err
	}
	model, err := onnx.Unmarshal(data)
	if info, statErr := os.Stat(path); err == nil && statErr == nil && info.Mode().IsRegular() {
		model, err = onnx.Open(path) // which knows the folder
	}
	for i := 0; i < len(dims) && err == nil; i++ {
		in := input{}
		options.Dims = dims[i]
		if in.graph, err = model.Graph(options); err != nil {
			return nil, err
		} else if len(dims) > 1 {
			in.label = labelOf(dims[i])
		}
		var sized []input
		sized, err = atValues(in, runAt)
		all = append(all, sized...)
	}
	return all, err
}
