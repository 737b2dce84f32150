package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"hipdnn/engine"
	"hipdnn/format/tensorfile"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/verify"
)

func runCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "run GRAPH|PLAN (--inputs IN.safetensors | --seed N) --outputs OUT.safetensors",
		Short: "Run a graph on tensors from a file, or on test data",
		Long: `Run a graph once and write its outputs.

In tensor files a key is the tensor's name, or its decimal uid where the name is empty or not unique.
Data is in row-major order of the tensor's dims, whatever its strides.`,
		Example: "  hipdnnc run graph.json --inputs in.safetensors --outputs out.safetensors\n" +
			"  hipdnnc run graph.json --seed 1 --device reference --outputs exact.safetensors",
		Args: cobra.ExactArgs(1),
	}
	var flags runFlags
	flags.add(c, ", reference")
	from := c.Flags().String("inputs", "", "safetensors file with every input")
	out := c.Flags().String("outputs", "", "safetensors file to write")
	var plugins pluginFlags
	plugins.add(c)
	chosen := c.Flags().String("engine", "", "the engine's name or id (default: the one that the graph prefers, or else the compiler)")
	needFlags(c, "outputs")
	c.MarkFlagsMutuallyExclusive("engine", "backend")
	c.MarkFlagsOneRequired("inputs", "seed")
	c.MarkFlagsMutuallyExclusive("inputs", "seed")
	c.RunE = func(c *cobra.Command, args []string) error {
		if err := keepInputs(*out, args[0], *from); err != nil {
			return err
		}
		in, inputs, err := graphAndInputs(c, args[0], *from, flags.seed)
		if err != nil {
			return err
		}
		g := in.graph
		var outputs map[string]*tensor.Array
		var e engine.Engine
		if *chosen != "" {
			e, err = engine.Find(plugins.load(c), *chosen)
		} else if g.PreferredEngine != nil && in.plan == nil && !c.Flags().Changed("backend") && flags.device != "reference" {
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
		data, err := tensorfile.Marshal(outputs)
		if err != nil {
			return err
		}
		return writeFile(c, *out, data)
	}
	return c
}

// graphAndInputs returns the size of a graph that takes the tensors in a file, or else its only size and test data.
func graphAndInputs(c *cobra.Command, path, from string, seed uint64) (in input, inputs map[string]*tensor.Array, err error) {
	if !c.Flags().Changed("inputs") {
		if in, err = readInput(c, path); err == nil {
			inputs, err = verify.Inputs(in.graph, seed)
		}
		return in, inputs, err
	}
	if inputs, err = readTensors(c, from); err != nil {
		return in, nil, err
	}
	all, err := readSizes(c, path, inputs)
	for _, in := range all {
		refusal := takes(in.graph, inputs)
		if refusal == nil {
			return in, inputs, nil
		}
		err = errors.Join(err, badUsage("%s: %w", from, refusal))
	}
	return in, nil, err
}

func takes(g *ops.Graph, inputs map[string]*tensor.Array) error {
	for _, p := range g.Ports() {
		if err := inputs[p.Key].Fits(&p.Desc); err != nil && !p.Output && (p.Constant == nil || inputs[p.Key] != nil) {
			return fmt.Errorf("input %q: %w", p.Key, err)
		}
	}
	return nil
}
