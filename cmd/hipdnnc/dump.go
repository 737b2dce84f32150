package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"hipdnn/internal/build"
)

func dumpCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "dump GRAPH --stage STAGE",
		Short: "Print one stage of compiling a graph",
		Long: `Print one stage of compiling a graph.

  ops     the graph, with its shapes inferred
  ir      the tensor IR as lowered
  fused   the tensor IR after the passes, with a function for each kernel
  kernel  what each thread does
  hip     the HIP C++ source
  asm     the disassembly; only this stage needs the chip's compiler`,
		Example: "  hipdnnc dump graph.json --stage hip --arch gfx1201",
		Args:    cobra.ExactArgs(1),
	}
	stage := choiceFlag(c, "stage", "", "what to print", "ops", "ir", "fused", "kernel", "hip", "asm")
	arch := c.Flags().String("arch", defaultArch, archUsage("chip"))
	needFlags(c, "stage")
	c.RunE = func(c *cobra.Command, args []string) error {
		g, err := readGraph(c, args[0])
		if err != nil {
			return err
		}
		u, err := build.Schedule(g, *arch)
		if err != nil {
			return err
		}
		var text any
		switch *stage {
		case "ops":
			text = g
		case "ir":
			text, err = g.Lower()
		case "fused":
			text = u.Module
		case "kernel":
			text = ""
			for _, k := range u.Kernels {
				fmt.Fprintln(c.OutOrStdout(), k)
			}
		case "hip":
			text = u.Source()
		case "asm":
			text, err = u.Assembly(c.Context())
		}
		if err == nil {
			fmt.Fprint(c.OutOrStdout(), text)
		}
		return err
	}
	return c
}
