package main

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"hipdnn/jit"
	"hipdnn/runtime"
	"hipdnn/target"
)

func devicesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "devices",
		Short: "List the devices that can run graphs, the best first",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			w := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 2, ' ', 0)
			status := func(arch string) string {
				if _, err := jit.New(arch, jit.HIP); err != nil {
					return err.Error()
				}
				return "ready"
			}
			fmt.Fprintln(w, "DEVICE\tARCH\tMODEL\tSTATUS")
			for _, d := range runtime.Devices() {
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", d.Name, d.Arch, d.Model, status(d.Arch))
			}
			for _, name := range target.Names() {
				if name != "host" {
					fmt.Fprintf(w, "host:%s\t%[1]s\temulated\t%s\n", name, status("host:"+name))
				}
			}
			fmt.Fprintln(w, "reference\t-\tfloat64, for run only\tready")
			for _, vendor := range []string{"hip", "cuda"} {
				if _, err := runtime.Open(vendor); err != nil {
					fmt.Fprintln(c.ErrOrStderr(), strings.TrimSuffix(err.Error(), " (the device host needs no GPU)"))
				}
			}
			return w.Flush()
		},
	}
}
