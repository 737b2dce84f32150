package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"hipdnn/internal/base/atomicfile"
	"hipdnn/internal/base/ident"
	"hipdnn/internal/driver/aot"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/graph/graphfile"
	"hipdnn/jit"
	"hipdnn/plan"
)

// packagers make the products that hold compiled code.
var packagers = map[string]func(p *aot.Package) ([]aot.File, error){
	"plan": (*aot.Package).Plan, "fatbin": (*aot.Package).Fatbin, "kpack": (*aot.Package).Kpack,
	"go": (*aot.Package).Go, "c": (*aot.Package).C, "hsaco": codeObjects,
}

func codeObjects(p *aot.Package) (files []aot.File, err error) {
	for _, one := range p.Plans {
		m, err := describe(one)
		if err != nil {
			return nil, err
		}
		text, err := marshalJSON(m)
		if err != nil {
			return nil, err
		}
		files = append(files, aot.File{Name: one.Arch + ".hsaco", Data: one.Code},
			aot.File{Name: one.Arch + ".json", Data: text})
	}
	return files, nil
}

type compileFlags struct {
	emit, backend    *string
	archs, out, name string
	compress         bool
}

func compileCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "compile GRAPH --arch A[,B...] -o OUT",
		Short: "Compile a graph ahead of time; no GPU is needed",
		Long: `Compile a graph for one or more chips, in parallel. No GPU is needed.

--emit writes one file, OUT:
  plan    the graph, with each chip's code and launches, for 'hipdnnc run' and runtime.LoadFile
  fatbin  a clang offload bundle

or files in the folder OUT:
  go      a Go package that embeds the plan behind a typed function
  c       a header, a source file and a CMake fragment that need only the GPU's runtime
  kpack   an archive for each chip
  hsaco   <arch>.hsaco, and <arch>.json with all that is needed to launch its kernels

or text, in the file OUT for one chip and in the folder OUT for several:
  hip, llvm, asm

A single file may be - for standard output. Nothing is written unless everything compiles.`,
		Example: "  hipdnnc compile graph.json --arch gfx942,gfx1100,host -o graph.plan\n" +
			"  hipdnnc compile graph.json --arch gfx942 --backend llvm --emit c -o generated\n" +
			"  hipdnnc compile model.onnx --dim batch=1,8 --precision half --arch gfx942 --emit go -o model\n" +
			"  hipdnnc compile model.onnx --dim batch=1..64 --dim seq=1..512 --arch gfx942 -o model.plan\n" +
			"  hipdnnc compile graph.json --arch gfx942 --emit hip -o -",
		Args: cobra.ExactArgs(1),
	}
	f := compileFlags{backend: backendFlag(c)}
	f.emit = choiceFlag(c, "emit", "plan", "what to write", "plan", "hip", "llvm", "asm", "hsaco", "fatbin", "kpack",
		"go", "c")
	c.Flags().StringVar(&f.archs, "arch", "",
		archUsage("chips or target ids such as gfx942:xnack-, separated by , or ;"))
	c.Flags().StringVarP(&f.out, "output", "o", "", "file or folder to write")
	c.Flags().StringVar(&f.name, "name", "",
		"name of the files, the Go package and the C functions (default: the graph's)")
	c.Flags().BoolVar(&f.compress, "compress", false, "compress a fatbin or kpack with zstd")
	needFlags(c, "arch", "output")
	c.RunE = func(c *cobra.Command, args []string) error {
		files, err := f.produce(c, args[0])
		if err != nil {
			return err
		}
		return f.write(c, args[0], files)
	}
	return c
}

// chips returns the architectures in their canonical spelling and order.
func (f *compileFlags) chips() (archs []string, err error) {
	for arch := range strings.FieldsFuncSeq(f.archs, func(r rune) bool { return r == ',' || r == ';' || r == ' ' }) {
		u, err := build.New(arch, jit.HIP)
		if err != nil {
			return nil, err
		}
		archs = append(archs, u.Arch[:len(u.Arch)-len(u.Chip.Name)]+u.Chip.Name)
	}
	switch {
	case len(archs) == 0 || f.out == "":
		return nil, badUsage("--arch and --output must not be empty")
	case f.compress && *f.emit != "fatbin" && *f.emit != "kpack":
		return nil, badUsage("--compress goes with --emit fatbin or kpack")
	case f.name != "" && ident.Stem(f.name, "graph") != f.name:
		return nil, badUsage("--name must be an identifier in lower case, such as %s", ident.Stem(f.name, "graph"))
	}
	return slices.Compact(slices.Sorted(slices.Values(archs))), nil
}

func (f *compileFlags) produce(c *cobra.Command, path string) (files []aot.File, err error) {
	archs, err := f.chips()
	if err != nil {
		return nil, err
	}
	sizes, err := readSizes(c, path, nil)
	if err != nil {
		return nil, err
	}
	if sizes[0].sizes != nil {
		return nil, badUsage("a dim with a range is compiled for all its values; to favour some, use --typical")
	}
	whole := *f.emit != "plan" && *f.emit != "go"
	if whole && len(sizes) > 1 {
		return nil, badUsage("only plans and Go packages hold several sizes; give one value for each --dim")
	}
	backend, err := backendFor(c, *f.backend, *f.emit)
	if err != nil {
		return nil, err
	}
	defer progress(c, "compiling for "+strings.Join(archs, ", "))()
	units := make([]*build.Unit, len(archs)*len(sizes))
	err = each(c.Context(), len(units), func(_ context.Context, i int) (err error) {
		units[i], err = build.Schedule(sizes[i%len(sizes)].graph, archs[i/len(sizes)], backend)
		return err
	})
	if err != nil {
		return nil, err
	} else if packagers[*f.emit] == nil {
		return f.texts(c, units)
	}
	p := &aot.Package{File: &plan.File{Plans: make([]*plan.Plan, len(units))}, Compress: f.compress}
	p.Name = cmp.Or(f.name, ident.Stem(sizes[0].graph.Name, ident.Stem(baseName(path), "graph")))
	build.Share(units...)
	err = each(c.Context(), len(units), func(ctx context.Context, i int) (err error) {
		units[i].Whole = whole
		if p.Plans[i], err = units[i].Compile(ctx); err == nil {
			p.Plans[i].Graph, err = graphfile.ForPlan(sizes[i%len(sizes)].graph, p.Plans[i])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	p.Graph = p.Plans[0].Graph
	for i := 0; i < len(units); i += len(sizes) {
		p.Plans[i].Graph = nil
	}
	return packagers[*f.emit](p)
}

// each does some work for every number below a count, on all cores.
func each(ctx context.Context, count int, work func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range count {
		group.Go(func() error { return work(ctx, i) })
	}
	return group.Wait()
}

var textExtensions = map[string]string{"hip": ".hip", "llvm": ".ll", "asm": ".s"}

func (f *compileFlags) texts(c *cobra.Command, units []*build.Unit) (files []aot.File, err error) {
	for _, u := range units {
		text := u.Source()
		if *f.emit == "asm" {
			if text, err = u.Assembly(c.Context()); err != nil {
				return nil, err
			}
		}
		files = append(files, aot.File{Name: u.Arch + textExtensions[*f.emit], Data: []byte(text)})
	}
	return files, nil
}

func (f *compileFlags) write(c *cobra.Command, input string, files []aot.File) error {
	info, err := os.Stat(f.out)
	oneArchive := *f.emit == "kpack" && strings.HasSuffix(f.out, ".kpack")
	if len(files) > 1 || *f.emit == "kpack" && !oneArchive || strings.HasSuffix(f.out, "/") ||
		err == nil && info.IsDir() {
		return writeFolder(f.out, files, input)
	}
	if err := keepInputs(f.out, input); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.out), 0o777); err != nil {
		return err
	}
	return streamFile(c, f.out, files[0])
}

func writeFolder(dir string, files []aot.File, input string) error {
	if info, err := os.Stat(dir); dir == "-" || err == nil && !info.IsDir() {
		return badUsage("there are files to write under their own names, so %s must be a folder", dir)
	}
	for _, file := range files {
		if err := keepInputs(filepath.Join(dir, file.Name), input); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("make the output folder: %w", err)
	}
	var all []atomicfile.File
	for _, file := range files {
		all = append(all, atomicfile.File{Path: filepath.Join(dir, file.Name), Contents: file})
	}
	return atomicfile.StreamAll(all, 0o666)
}
