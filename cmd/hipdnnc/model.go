package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"hipdnn/format/onnx"
	"hipdnn/tensor"
)

const mostSizes = 64

var precisions = map[string]tensor.Type{"float": tensor.F32, "half": tensor.F16, "bfloat16": tensor.BF16}

func addModelFlags(c *cobra.Command) {
	c.Flags().StringArray("dim", nil,
		"a symbolic dimension of an ONNX model, as batch=8, or batch=1,8 for several sizes")
	choiceFlag(c, "precision", "float", "the type of an ONNX model's float weights and products",
		"float", "half", "bfloat16")
	c.Flags().String("bind", "", "tensor file with those inputs of an ONNX model that decide its shapes")
}

// sizes returns every combination of the values of --dim.
func sizes(c *cobra.Command) ([]map[string]int, error) {
	settings, err := c.Flags().GetStringArray("dim")
	values := map[string][]int{}
	for _, setting := range settings {
		name := ""
		for item := range strings.SplitSeq(setting, ",") {
			if at := strings.LastIndexByte(item, '='); at >= 0 {
				name, item = strings.TrimSpace(item[:at]), item[at+1:]
			}
			length, err := strconv.Atoi(strings.TrimSpace(item))
			if err != nil || length < 0 || name == "" {
				return nil, badUsage("--dim takes a name and lengths, such as batch=1,8, not %q", setting)
			}
			values[name] = append(values[name], length)
		}
	}
	all := []map[string]int{{}}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var more []map[string]int
		for _, size := range all {
			for _, length := range slices.Compact(slices.Sorted(slices.Values(values[name]))) {
				more = append(more, maps.Clone(size))
				more[len(more)-1][name] = length
			}
		}
		all = more
		if len(all) > mostSizes {
			return nil, badUsage("--dim gives more than %d sizes", mostSizes)
		}
	}
	return all, err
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
	dims, err := sizes(c)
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
		if in.graph, err = model.Graph(options); len(dims) > 1 {
			in.label = strings.ReplaceAll(strings.TrimPrefix(fmt.Sprint(dims[i]), "map"), ":", "=")
		}
		all = append(all, in)
	}
	return all, err
}
