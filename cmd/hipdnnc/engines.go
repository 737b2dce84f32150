package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"hipdnn/engine"
	"hipdnn/engine/knob"
	"hipdnn/internal/abi/listing"
	"hipdnn/internal/driver/build"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// pluginFlags say where plugins are.
type pluginFlags struct {
	paths []string
	only  bool
}

func (f *pluginFlags) add(c *cobra.Command) {
	c.Flags().StringArrayVar(&f.paths, "plugins", nil,
		"a plugin, or a folder of them, besides those in hipdnn_plugins/engines beside this program")
	c.Flags().BoolVar(&f.only, "only-plugins", false, "leave out that folder")
}

// load reports the plugins that fail, and returns the engines of the others.
func (f *pluginFlags) load(c *cobra.Command) []engine.Engine {
	paths := f.paths
	if !f.only {
		paths = slices.Concat(engine.PluginFolder(), paths)
	}
	engines, err := engine.Load(paths...)
	if err != nil {
		fmt.Fprintln(c.ErrOrStderr(), "hipdnnc:", err)
	}
	return engines
}

func enginesCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "engines [GRAPH]",
		Short: "List the engines and their knobs, the best first",
		Long: "List the engines, the best first, each with its knobs or why it does not take the graph. With no " +
			"graph, they are asked about a small sum of floats.",
		Example: "  hipdnnc engines graph.json --plugins ./my_plugin.so",
		Args:    cobra.MaximumNArgs(1),
	}
	var plugins pluginFlags
	plugins.add(c)
	name := c.Flags().String("device", "",
		"hip, cuda, host, or an emulated chip such as host:gfx942 (default: the best present)")
	asJSON := c.Flags().Bool("json", false, "print JSON")
	c.RunE = func(c *cobra.Command, args []string) error {
		in, err := graphOrSum(c, args)
		if err != nil {
			return err
		}
		device, err := build.OpenDevice(*name)
		if err != nil {
			return err
		}
		l := listing.Of(plugins.load(c), in.graph, device)
		if *asJSON {
			return printJSON(c, l)
		}
		for _, e := range l.Engines {
			fmt.Fprintf(c.OutOrStdout(), "%s  id %d  %s\n", e.Name, e.ID, cmp.Or(e.Plugin, "built in"))
			if e.Refusal != "" {
				fmt.Fprintf(c.OutOrStdout(), "  refuses on %s: %s\n", l.Device, e.Refusal)
			}
			for _, k := range e.Knobs {
				fmt.Fprintf(c.OutOrStdout(), "  %s = %v\n      %s It takes %s.\n",
					k.ID, k.Default, k.Description, k.Takes)
			}
		}
		return nil
	}
	return c
}

func graphOrSum(c *cobra.Command, args []string) (in input, err error) {
	if len(args) > 0 {
		return readInput(c, args[0])
	}
	g := ops.NewGraph("sum")
	g.Output("c", ops.Add(g.Input("a", tensor.F32, 1, 1, 8, 8), g.Input("b", tensor.F32, 1, 1, 8, 8)))
	in.graph, err = g.Finalize()
	return in, err
}

func bestEngine(engines []engine.Engine, g *ops.Graph, deviceName string) (engine.Engine, error) {
	device, err := build.OpenDevice(deviceName)
	if err != nil {
		return nil, err
	}
	if engines, err = engine.Rank(engines, g, device); err != nil {
		return nil, err
	}
	return engines[0], nil
}

// runOnEngine runs a graph once, with the knobs of the command line.
func runOnEngine(
	c *cobra.Command, e engine.Engine, g *ops.Graph, deviceName string, inputs map[string]*tensor.Array,
) (map[string]*tensor.Array, error) {
	texts, _ := c.Flags().GetStringArray("knob") // every command has it
	settings, err := knob.Parse(texts...)
	if err != nil {
		return nil, err
	}
	device, err := build.OpenDevice(deviceName)
	if err != nil {
		return nil, err
	}
	defer progress(c, "running on "+e.Name())()
	p, err := e.Build(c.Context(), g, device, settings)
	if err != nil {
		return nil, err
	}
	outputs, err := engine.Run(p, g, device, inputs)
	return outputs, errors.Join(err, p.Close())
}
