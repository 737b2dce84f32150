package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/verify"
)

func verifyCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "verify (GRAPH|PLAN)...",
		Short: "Check graphs on a device against the float64 reference",
		Long: `Run each graph on test data, or on your own, and compare it with the float64 reference.

Each kernel's result is compared on that kernel's actual inputs, within bounds that follow from the graph's
types and the length of its sums. An ONNX model is also compared with the model as written. The check fails too
if anything but the outputs' elements is written, if two runs differ, or if an error of 2% could have passed.

Among run-time sizes it tries the ends of each range, both sides of each change of kernels, and odd sizes
between, unless --dim gives values.`,
		Example: "  hipdnnc verify graphs/*.json --device host:gfx942\n" +
			"  hipdnnc verify model.onnx --precision half --inputs real.npz",
		Args: cobra.MinimumNArgs(1),
	}
	var flags runFlags
	flags.add(c, "")
	from := c.Flags().StringArray("inputs", nil, "tensor file with inputs, as for run; repeat it for several")
	c.MarkFlagsMutuallyExclusive("inputs", "seed")
	c.RunE = func(c *cobra.Command, args []string) error {
		if len(*from) == 0 {
			return eachInput(c, args, func(path string, in input) error { return flags.verify(c, path, in, nil) })
		}
		if len(args) > 1 {
			return badUsage("with --inputs, give one graph")
		}
		in, inputs, err := graphAndInputs(c, args[0], *from, 0)
		if err != nil {
			return err
		}
		return flags.verify(c, args[0], in, inputs)
	}
	return c
}

// verify checks a graph on some inputs, or if those are nil, on test data.
func (f *runFlags) verify(c *cobra.Command, path string, in input, inputs map[string]*tensor.Array) error {
	if err := verify.Admits(in.graph); err != nil {
		return err
	}
	return f.withCode(c, in, func(p *runtime.Executable) (err error) {
		var report verify.Report
		done := progress(c, "checking "+path)
		switch {
		case inputs != nil:
			report, err = verify.Check(c.Context(), in.graph, p, inputs)
		case in.sizes != nil:
			report, err = verify.CheckAt(c.Context(), in.graph, p, in.sizes, f.seed)
		default:
			report, err = verify.CheckSeed(c.Context(), in.graph, p, f.seed)
		}
		done()
		if err == nil {
			fmt.Fprintf(c.OutOrStdout(), "ok  %s on %s: %v\n", path, p.Device().Name, report)
		}
		return err
	})
}
