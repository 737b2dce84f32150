package main

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"hipdnn/format/graphbin"
	"hipdnn/format/graphjson"
)

func convertCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "convert IN -o OUT",
		Short: "Convert a graph between hipDNN's JSON and binary forms",
		Long: "Convert a graph between hipDNN's JSON and binary forms, or take it out of a plan.\n\n" +
			"The result has every type, dim and stride filled in, and its nodes in order.",
		Example: "  hipdnnc convert graph.json -o graph.bin",
		Args:    cobra.ExactArgs(1),
	}
	out := c.Flags().StringP("output", "o", "", "file to write, or - for standard output")
	to := choiceFlag(c, "to", "", "the form to write (default: by the output's extension)", "json", "bin")
	choiceFlag(c, "missing-scale", "one", "what a graph file means by attention with no scale: 1, or 1/sqrt(D)",
		"one", "rsqrt")
	needFlags(c, "output")
	c.RunE = func(c *cobra.Command, args []string) error {
		marshal := graphjson.Marshal
		switch form := cmp.Or(*to, strings.ToLower(strings.TrimPrefix(filepath.Ext(*out), "."))); {
		case form == "bin":
			marshal = graphbin.Marshal
		case form != "json" && *out != "-":
			return badUsage("end the output's name with .json or .bin, or give --to")
		}
		in, err := readInput(c, args[0])
		if err = cmp.Or(err, keepInputs(*out, args[0])); err != nil {
			return err
		}
		data, err := marshal(in.graph)
		if err != nil {
			return err
		}
		return writeFile(c, *out, data)
	}
	return c
}
