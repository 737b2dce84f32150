package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hipdnn"
	"hipdnn/format/graphjson"
	"hipdnn/internal/atomicfile"
	"hipdnn/ops"
	"hipdnn/target"
)

const defaultArch = "gfx942"

func readFile(c *cobra.Command, path string) (data []byte, err error) {
	if path == "-" {
		data, err = io.ReadAll(c.InOrStdin())
	} else {
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, badInput{err}
	}
	return data, nil
}

func writeFile(c *cobra.Command, path string, data []byte) error {
	if path == "-" {
		_, err := c.OutOrStdout().Write(data)
		return err
	}
	return atomicfile.Write(path, data, 0o666)
}

// keepInputs refuses an output that would replace one of the command's inputs.
func keepInputs(output string, inputs ...string) error {
	out, err := os.Stat(output)
	for _, input := range inputs {
		if in, errIn := os.Stat(input); err == nil && errIn == nil && out.Mode().IsRegular() && os.SameFile(in, out) {
			return badUsage("the output %s would replace the input %s; choose another name", output, input)
		}
	}
	return nil
}

func readGraph(c *cobra.Command, path string) (*ops.Graph, error) {
	data, err := readFile(c, path)
	if err != nil {
		return nil, err
	}
	g, err := graphjson.Unmarshal(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return g, nil
}

// baseName returns a file's name without its folder and extension.
func baseName(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

func marshalJSON(v any) ([]byte, error) {
	data, err := json.MarshalIndent(v, "", "  ")
	return append(data, '\n'), err
}

func printJSON(c *cobra.Command, v any) error {
	data, err := marshalJSON(v)
	if err != nil {
		return err
	}
	return writeFile(c, "-", data)
}

// choice is a flag that takes one of some words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if c.value = value; !slices.Contains(c.allowed, value) {
		return fmt.Errorf("choose from %s", strings.Join(c.allowed, ", "))
	}
	return nil
}

func choiceFlag(c *cobra.Command, name, value, usage string, allowed ...string) *string {
	flag := &choice{value, allowed}
	c.Flags().Var(flag, name, usage)
	return &flag.value
}

func needFlags(c *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(c.MarkFlagRequired(name))
	}
}

func archUsage(what string) string { return what + ": " + strings.Join(target.Names(), ", ") }

// jitFlags are the flags of the commands that run graphs.
type jitFlags struct {
	device string
	seed   uint64
}

func (f *jitFlags) add(c *cobra.Command, moreDevices string) {
	c.Flags().StringVar(&f.device, "device", "", "hip, cuda, host"+moreDevices+", or an emulated chip such as host:gfx942 (default: the best present)")
	c.Flags().Uint64Var(&f.seed, "seed", 0, "seed of the test data")
}

// withProgram compiles a graph, calls use, and closes the program.
func (f *jitFlags) withProgram(c *cobra.Command, g *ops.Graph, use func(p *hipdnn.Program) error) error {
	done := progress(c, fmt.Sprintf("compiling %q", g.Name))
	p, err := hipdnn.Compile(c.Context(), g, hipdnn.WithDevice(f.device))
	if done(); err != nil {
		return err
	}
	return errors.Join(use(p), p.Close())
}

// progress says what is going on, if it takes long, until the function that it returns is called.
func progress(c *cobra.Command, doing string) (done func()) {
	const first, later = 2 * time.Second, 15 * time.Second
	start, stop, stopped := time.Now(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for wait := first; ; wait = later {
			select {
			case <-stop:
				return
			case <-time.After(wait):
				fmt.Fprintf(c.ErrOrStderr(), "%s (%v)\n", doing, time.Since(start).Round(time.Second))
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}

// eachGraph carries on past failures, reports each as it happens, and returns the gravest.
func eachGraph(c *cobra.Command, paths []string, use func(path string, g *ops.Graph) error) error {
	failed, bad := 0, false
	for _, path := range paths {
		g, err := readGraph(c, path)
		if err == nil {
			if err = use(path, g); err != nil {
				err = fmt.Errorf("%s: %w", path, err)
			}
		}
		if len(paths) == 1 {
			return err
		}
		if err != nil {
			failed, bad = failed+1, bad || exitStatus(err) == exitBadInput
			fmt.Fprintln(c.ErrOrStderr(), "hipdnnc:", err)
		}
	}
	if failed == 0 {
		return nil
	}
	err := fmt.Errorf("%d of %d graphs failed", failed, len(paths))
	if bad {
		return badInput{err}
	}
	return err
}
