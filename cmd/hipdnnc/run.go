package main

import (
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
		in, err := readInput(c, args[0])
		if err != nil {
			return err
		}
		if err := keepInputs(*out, args[0], *from); err != nil {
			return err
		}
		g := in.graph
		var inputs, outputs map[string]*tensor.Array
		if c.Flags().Changed("inputs") {
			inputs, err = readTensors(c, *from, g)
		} else {
			inputs, err = verify.Inputs(g, flags.seed)
		}
		var e engine.Engine
		if err == nil && *chosen != "" {
			e, err = engine.Find(plugins.load(c), *chosen)
		} else if err == nil && g.PreferredEngine != nil && in.plan == nil && !c.Flags().Changed("backend") && flags.device != "reference" {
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

func readTensors(c *cobra.Command, path string, g *ops.Graph) (map[string]*tensor.Array, error) {
	data, err := readFile(c, path)
	if err != nil {
		return nil, err
	}
	inputs, err := tensorfile.Unmarshal(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, p := range g.Ports() {
		if err := inputs[p.Key].Fits(&p.Desc); err != nil && !p.Output && (p.Constant == nil || inputs[p.Key] != nil) {
			return nil, badUsage("%s: input %q: %w", path, p.Key, err)
		}
	}
	return inputs, nil
}
