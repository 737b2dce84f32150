package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hipdnn/internal/driver/build"
	"hipdnn/internal/driver/dump"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor/dim"
)

func dumpCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "dump GRAPH (--stage STAGE | --html)",
		Short: "Print one stage of compiling a graph, or a page with all of them",
		Long: `Print one stage of compiling a graph.

  ops     the graph, with its shapes inferred
  ir      the tensor IR as lowered
  fused   the tensor IR after the passes, with a function for each kernel
  kernel  what each thread does
  hip     the HIP C++ source
  llvm    the AMDGPU LLVM IR
  asm     the disassembly; only this stage needs the chip's compiler

With --html it prints one page that works offline: the graph with its kernels, and every pass side
by side. Clicking a value there marks it in each stage. With --device the page is for that device,
and shows how long each kernel takes there.`,
		Example: "  hipdnnc dump graph.json --stage hip --arch gfx1201\n  hipdnnc dump graph.json --html -o graph.html",
		Args:    cobra.ExactArgs(1),
	}
	stage := choiceFlag(c, "stage", "", "what to print", "ops", "ir", "fused", "kernel", "hip", "llvm", "asm")
	arch := c.Flags().String("arch", defaultArch, archUsage("chip"))
	html := c.Flags().Bool("html", false, "print a page with every stage")
	out := c.Flags().StringP("output", "o", "-", "file to write")
	var timed runFlags
	c.Flags().StringVar(&timed.device, "device", "", "with --html, time the kernels on this device")
	timed.backend = backendFlag(c)
	c.MarkFlagsMutuallyExclusive("device", "arch")
	c.RunE = func(c *cobra.Command, args []string) error {
		if *stage == "" && !*html {
			return badUsage("give --stage or --html")
		} else if timed.device != "" && !*html {
			return badUsage("--device is for --html; a stage takes --arch")
		}
		backend, err := backendFor(c, *timed.backend, *stage)
		if err = cmp.Or(err, keepInputs(*out, args[0])); err != nil {
			return err
		}
		in, err := readInput(c, args[0])
		if err != nil {
			return err
		}
		var text []byte
		switch {
		case timed.device != "":
			text, err = timed.timedPage(c, in, backend)
		case *html:
			text, err = page(c, in.graph, *arch, backend)
		default:
			text, err = stageText(c, in.graph, *arch, backend, *stage)
		}
		if err != nil {
			return err
		}
		return writeFile(c, *out, text)
	}
	return c
}

func page(c *cobra.Command, g *ops.Graph, arch string, backend jit.Backend) ([]byte, error) {
	defer progress(c, "compiling for "+arch)()
	u, err := build.New(arch, backend)
	if err != nil {
		return nil, err
	}
	record, err := dump.Trace(c.Context(), g, u)
	if err != nil {
		return nil, err
	}
	return record.Page()
}

// timedPage is [page] for a device, with the times of the kernels that run there at the input's sizes.
func (f *runFlags) timedPage(c *cobra.Command, in input, backend jit.Backend) ([]byte, error) {
	defer progress(c, "compiling and timing on "+f.device)()
	device, err := runtime.Open(f.device)
	if err != nil {
		return nil, err
	}
	u, err := build.NewFor(device, backend)
	if err != nil {
		return nil, err
	}
	record, err := dump.Trace(c.Context(), in.graph, u)
	if err != nil {
		return nil, err
	}
	compiled, err := u.Compile(c.Context())
	if err != nil {
		return nil, err
	}
	e, err := device.Load(compiled)
	if err != nil {
		return nil, err
	}
	defer e.Close()
	sized, err := e.At(dim.InOrder(compiled.Dims, in.oneSize())...)
	if err != nil {
		return nil, err
	}
	if record.Profile, err = f.profile(c, in, sized); err != nil {
		return nil, err
	}
	return record.Page()
}

func stageText(c *cobra.Command, g *ops.Graph, arch string, backend jit.Backend, stage string) ([]byte, error) {
	u, err := build.Schedule(g, arch, backend)
	if err != nil {
		return nil, err
	}
	var text any
	switch stage {
	case "ops":
		text = g
	case "ir":
		text, err = g.Lower()
	case "fused":
		text = u.Module
	case "kernel":
		var all strings.Builder
		for _, k := range u.Distinct() {
			fmt.Fprintln(&all, k)
		}
		text = &all
	case "asm":
		text, err = u.Assembly(c.Context())
	default:
		text = u.Source()
	}
	if err != nil {
		return nil, err
	}
	return fmt.Append(nil, text), nil
}
