package main

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"hipdnn/internal/toolchain/cache"
)

func cacheCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "cache [show|clear]",
		Short: "Show or clear the cache of compiled code",
		Long: `Show the cache's folder, contents and size limit, or delete its entries.

HIPDNN_CACHE_DIR sets the folder and HIPDNN_CACHE_SIZE the limit. Clearing is safe while programs
run, and keeps the tuning record.`,
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		ValidArgs: []string{"show", "clear"},
	}
	asJSON := c.Flags().Bool("json", false, "print JSON")
	c.RunE = func(c *cobra.Command, args []string) error {
		dir, err := cache.Folder()
		if err != nil {
			return err
		}
		most, err := cache.Limit()
		if err != nil {
			return badInput{err}
		}
		if len(args) > 0 && args[0] == "clear" {
			if err := cache.Clear(dir); err != nil {
				return err
			}
		}
		entries, bytes, err := cache.Usage(dir)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(c, map[string]any{
				"version": 1, "folder": dir, "entries": entries, "bytes": bytes, "limit_bytes": most,
			})
		}
		fmt.Fprintf(c.OutOrStdout(), "folder   %s\nentries  %d\nsize     %s\nlimit    %s\n",
			dir, entries, humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(most)))
		return nil
	}
	return c
}
