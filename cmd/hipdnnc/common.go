package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/spf13/cobra"

	"hipdnn/internal/base/atomicfile"
	"hipdnn/internal/base/mapped"
	"hipdnn/target"
)

const defaultArch = "gfx942"

// inputFiles stay mapped until the command ends.
var inputFiles mapped.Files

func readFile(c *cobra.Command, path string) (data []byte, err error) {
	if path == "-" {
		data, err = inputFiles.Read(c.InOrStdin())
	} else {
		data, err = inputFiles.Open(path)
	}
	if err != nil {
		return nil, badInput{err}
	}
	return data, nil
}

func writeFile(c *cobra.Command, path string, data []byte) error {
	return streamFile(c, path, bytes.NewReader(data))
}

func streamFile(c *cobra.Command, path string, contents io.WriterTo) error {
	if path == "-" {
		_, err := contents.WriteTo(c.OutOrStdout())
		return err
	}
	return atomicfile.Stream(path, contents, 0o666)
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
	c.value = value
	if !slices.Contains(c.allowed, value) {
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
