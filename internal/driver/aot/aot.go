// Package aot packages compiled plans for shipping: as bundles, kpack archives, a Go package or C source.
package aot

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"hipdnn/format/bundle"
	"hipdnn/format/kpack"
	"hipdnn/plan"
	"hipdnn/tensor/dim"
)

// ErrEmulated is the error for code of an emulated chip in a format that has no name for it.
var ErrEmulated = errors.New("only plans and Go packages can hold code for an emulated chip")

// File is one file to write.
type File struct {
	Name string
	Data []byte
	plan *plan.File // in place of Data
}

// WriteTo writes the file's contents.
func (f File) WriteTo(w io.Writer) (int64, error) {
	if f.plan != nil {
		return f.plan.WriteTo(w)
	}
	return bytes.NewReader(f.Data).WriteTo(w)
}

// Package is a compiled graph with a name, which must be an identifier in lower case.
type Package struct {
	*plan.File
	Name     string
	Compress bool
}

func (p *Package) checkReal() error {
	if slices.ContainsFunc(p.Archs(), func(arch string) bool { return strings.HasPrefix(arch, "host:") }) {
		return ErrEmulated
	}
	return nil
}

// Plan returns the plan file.
func (p *Package) Plan() ([]File, error) { return []File{{Name: p.Name + ".plan", plan: p.File}}, nil }

// machineNames gives LLVM's names for Go's architectures.
var machineNames = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// Fatbin returns an offload bundle. Its first entry is the host's, which is empty unless the host was compiled for.
func (p *Package) Fatbin() ([]File, error) {
	machine := machineNames[runtime.GOARCH]
	entries := []bundle.Entry{{ID: "host-" + machine + "-unknown-linux-gnu-"}}
	for _, one := range p.Plans {
		switch {
		case one.Arch == "host":
			entries[0].Code = one.Code
		case strings.HasPrefix(one.Arch, "sm_"):
			entries = append(entries, bundle.Entry{ID: "hipv4-nvptx64-nvidia-cuda--" + one.Arch, Code: one.Code})
		default:
			entries = append(entries, bundle.Entry{ID: "hipv4-amdgcn-amd-amdhsa--" + one.Arch, Code: one.Code})
		}
	}
	if err := p.checkReal(); err != nil {
		return nil, err
	}
	data, err := bundle.Marshal(entries)
	if err == nil && p.Compress {
		data, err = bundle.Compress(data)
	}
	return []File{{Name: p.Name + ".hipfb", Data: data}}, err
}

// Kpack returns an archive for each architecture.
func (p *Package) Kpack() (files []File, err error) {
	for _, one := range p.Plans {
		archive := kpack.Archive{
			Group: p.Name, Family: one.Arch,
			Entries: []kpack.Entry{{Binary: p.Name + "#0", Arch: one.Arch, Code: one.Code}},
		}
		data, err := archive.Marshal(p.Compress)
		if err != nil {
			return nil, err
		}
		files = append(files, File{Name: fmt.Sprintf("%s_%s.kpack", p.Name, one.Arch), Data: data})
	}
	return files, p.checkReal()
}

// port is a tensor with an identifier of its own.
type port struct {
	plan.Tensor
	Field string
	Shape string
}

// size is a run-time size with an identifier of its own.
type size struct {
	dim.Range
	Field string
}

// HasGaps reports whether the tensor's buffer holds bytes that belong to no element.
func (p port) HasGaps() bool { return p.Bytes() > p.DenseBytes() || p.Ragged != "" }

// Bytes is [plan.Tensor.FullBytes], for templates, which cannot take a port's address.
func (p port) Bytes() int { return p.FullBytes() }

// identifiers numbers the names that would collide.
type identifiers map[string]bool

func (taken identifiers) add(name string) string {
	unique := name
	for n := 2; taken[unique]; n++ {
		unique = name + strconv.Itoa(n)
	}
	taken[unique] = true
	return unique
}

// ports names each tensor.
func (p *Package) ports(name func(key string) string) (ports []port) {
	taken := identifiers{}
	for i, t := range p.Plans[0].Tensors {
		ports = append(ports, port{t, taken.add(name(t.Name)), p.Plans[0].Shape(i)})
	}
	return ports
}

// sizes names each run-time size.
func (p *Package) sizes(name func(key string) string) (sizes []size) {
	taken := identifiers{}
	for _, r := range p.Plans[0].Dims {
		sizes = append(sizes, size{r, taken.add(name(r.Name))})
	}
	return sizes
}
