package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"hipdnn/engine"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/verify"
)

func runCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "run GRAPH|PLAN (--inputs [NAME=]IN... | --seed N) --outputs OUT",
		Short: "Run a graph on tensors from a file, or on test data",
		Long: `Run a graph once and write its outputs.

Tensor files are safetensors, .npz or .npy. A key is the tensor's name, or its decimal uid where the name
is empty or not unique. A .npy file stands for the input NAME, the one of its own name, or the only one.
Data is in row-major order of the tensor's dims, whatever its strides.`,
		Example: "  hipdnnc run graph.json --inputs in.safetensors --outputs out.safetensors\n" +
			"  hipdnnc run graph.json --inputs x=image.npy --inputs w.npy --outputs y.npy\n" +
			"  hipdnnc run graph.json --seed 1 --device reference --outputs exact.safetensors",
		Args: cobra.ExactArgs(1),
	}
	var flags runFlags
	flags.add(c, ", reference")
	from := c.Flags().StringArray("inputs", nil, "tensor file with inputs; repeat it for several")
	out := c.Flags().String("outputs", "", "tensor file to write: .npz, .npy, or else safetensors")
	var plugins pluginFlags
	plugins.add(c)
	chosen := c.Flags().String("engine", "",
		"the engine's name or id (default: the one that the graph prefers, or else the compiler)")
	needFlags(c, "outputs")
	c.MarkFlagsMutuallyExclusive("engine", "backend")
	c.MarkFlagsOneRequired("inputs", "seed")
	c.MarkFlagsMutuallyExclusive("inputs", "seed")
	c.RunE = func(c *cobra.Command, args []string) error {
		for _, source := range *from {
			_, path := splitSource(source)
			args = append(args, path)
		}
		if err := keepInputs(*out, args...); err != nil {
			return err
		}
		in, inputs, err := graphAndInputs(c, args[0], *from, flags.seed)
		if err != nil {
			return err
		}
		g := in.graph
		marshal, err := tensorWriter(*out, g)
		if err != nil {
			return err
		}
		var outputs map[string]*tensor.Array
		var e engine.Engine
		if *chosen != "" {
			e, err = engine.Find(plugins.load(c), *chosen)
		} else if g.PreferredEngine != nil && in.plan == nil && !c.Flags().Changed("backend") &&
			flags.device != "reference" {
			e, err = bestEngine(plugins.load(c), g, flags.device)
		}
		switch {
		case err != nil:
		case e != nil:
			outputs, err = runOnEngine(c, e, g, flags.device, inputs)
		case flags.device == "reference":
			done := progress(c, "computing the reference")
			outputs, err = verify.Reference(c.Context(), g, inputs)
			done()
		default:
			err = flags.withCode(c, in, func(p *runtime.Executable) (err error) {
				defer progress(c, "running on "+p.Device().Name)()
				outputs, err = p.Run(inputs)
				return err
			})
		}
		if err != nil {
			return err
		}
		data, err := marshal(outputs)
		if err != nil {
			return err
		}
		return writeFile(c, *out, data)
	}
	return c
}

// graphAndInputs returns the size of a graph that takes the tensors in some files, or else its only size and test data.
func graphAndInputs(
	c *cobra.Command, path string, from []string, seed uint64,
) (in input, inputs map[string]*tensor.Array, err error) {
	if len(from) == 0 {
		if in, err = readInput(c, path); err != nil {
			return in, nil, err
		}
		g, err := in.sizedGraph()
		if err == nil {
			inputs, err = verify.Inputs(g, seed)
		}
		return in, inputs, err
	}
	given, err := readTensors(c, from...)
	if err != nil {
		return in, nil, err
	}
	all, err := readSizes(c, path, given.arrays)
	for _, in := range all {
		inputs, refusal := given.inputs(in.graph)
		if refusal == nil {
			return in, inputs, nil
		}
		err = errors.Join(err, badUsage("%s: %w", strings.Join(from, ", "), refusal))
	}
	return in, nil, err
}
