package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"hipdnn/internal/base/version"
	"hipdnn/internal/driver/selftest"
)

func selftestCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "selftest",
		Short: "Check the compiler on this machine's GPU, within two minutes",
		Long: `Report the versions and devices found, verify every kernel family in each back end, and time a few
against the device's limits.

Each check runs in a process of its own, so one that faults or hangs is reported and the rest still run.
The output is fit to attach to a bug report.`,
		Example: "  hipdnnc selftest | tee report.txt",
		Args:    cobra.NoArgs,
	}
	device := c.Flags().String("device", "",
		"hip, cuda, host, or an emulated chip such as host:gfx942 (default: the first present)")
	limit := c.Flags().Duration("timeout", selftest.DefaultLimit, "after how long one check counts as hanging")
	asJSON := c.Flags().Bool("json", false, "print the report as JSON, and its text to standard error")
	c.RunE = func(c *cobra.Command, _ []string) error {
		if *limit <= 0 {
			return badUsage("--timeout must be positive")
		}
		text := c.OutOrStdout()
		if *asJSON {
			text = c.ErrOrStderr()
		}
		report := selftest.Run(c.Context(), text, *device, *limit)
		if *asJSON {
			if err := printJSON(c, report); err != nil {
				return err
			}
		}
		if !report.Passed {
			return selftest.ErrFailed
		}
		return nil
	}
	return c
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(c.OutOrStdout(), "hipdnnc version", version.String())
			return err
		},
	}
}
