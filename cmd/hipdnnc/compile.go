package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"hipdnn/internal/build"
)

// file is one product of compiling for one architecture.
type file struct {
	extension string
	data      []byte
}

var emitters = map[string]func(ctx context.Context, u *build.Unit) ([]file, error){
	"hip": func(ctx context.Context, u *build.Unit) ([]file, error) {
		return []file{{".hip", []byte(u.Source())}}, ctx.Err()
	},
	"asm": func(ctx context.Context, u *build.Unit) ([]file, error) {
		listing, err := u.Assembly(ctx)
		return []file{{".s", []byte(listing)}}, err
	},
	"hsaco": func(ctx context.Context, u *build.Unit) ([]file, error) {
		p, err := u.Compile(ctx)
		if err != nil {
			return nil, err
		}
		m, err := describe(p)
		if err != nil {
			return nil, err
		}
		text, err := marshalJSON(m)
		return []file{{".hsaco", p.Code}, {".json", text}}, err
	},
}

func compileCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "compile GRAPH --arch A[,B...] -o OUT",
		Short: "Compile a graph ahead of time; no GPU is needed",
		Long: `Compile a graph for one or more chips. No GPU is needed.

  hsaco  writes OUT/<arch>.hsaco, and OUT/<arch>.json with all that is needed to launch its kernels
  hip    writes the HIP C++ source, and needs no compiler
  asm    writes the disassembly

With hip or asm and one chip, OUT is a file, or - for standard output. With several it is a folder.`,
		Example: "  hipdnnc compile graph.json --arch gfx942,gfx1100 --emit hsaco -o out\n" +
			"  hipdnnc compile graph.json --arch gfx942 --emit hip -o graph.hip",
		Args: cobra.ExactArgs(1),
	}
	list := c.Flags().String("arch", "", archUsage("chips, separated by commas"))
	emit := choiceFlag(c, "emit", "hsaco", "what to write", "hsaco", "hip", "asm")
	out := c.Flags().StringP("output", "o", "", "file or folder to write")
	needFlags(c, "arch", "output")
	c.RunE = func(c *cobra.Command, args []string) error {
		archs := slices.Compact(slices.Sorted(strings.FieldsFuncSeq(*list, func(r rune) bool { return r == ',' || r == ';' || r == ' ' })))
		if len(archs) == 0 || *out == "" {
			return badUsage("--arch and --output must not be empty")
		}
		g, err := readGraph(c, args[0])
		if err != nil {
			return err
		}
		units := make([]*build.Unit, len(archs))
		for i, arch := range archs {
			if units[i], err = build.Schedule(g, arch); err != nil {
				return err
			}
		}

		// Nothing is written until everything has compiled.
		products := make([][]file, len(archs))
		group, ctx := errgroup.WithContext(c.Context())
		group.SetLimit(runtime.GOMAXPROCS(0))
		done := progress(c, fmt.Sprintf("compiling for %s", strings.Join(archs, ", ")))
		for i, u := range units {
			group.Go(func() (err error) {
				products[i], err = emitters[*emit](ctx, u)
				return err
			})
		}
		err = group.Wait()
		if done(); err != nil {
			return err
		}
		return writeProducts(c, args[0], *out, archs, products)
	}
	return c
}

func writeProducts(c *cobra.Command, graph, out string, archs []string, products [][]file) error {
	info, err := os.Stat(out)
	folder := len(archs) > 1 || len(products[0]) > 1 || strings.HasSuffix(out, "/") || err == nil && info.IsDir()
	if folder && (out == "-" || err == nil && !info.IsDir()) {
		return badUsage("there are several files to write, so --output must be a folder, and %s is not", out)
	}
	var paths []string
	for i, files := range products {
		for _, f := range files {
			path := out
			if folder {
				path = filepath.Join(out, archs[i]+f.extension)
			}
			if err := keepInputs(path, graph); err != nil {
				return err
			}
			paths = append(paths, path)
		}
	}
	if err := os.MkdirAll(filepath.Dir(paths[0]), 0o777); err != nil {
		return err
	}
	for i, f := range slices.Concat(products...) {
		if err := writeFile(c, paths[i], f.data); err != nil {
			return err
		}
	}
	return nil
}
