package aot

import (
	"bytes"
	"embed"
	"fmt"
	"go/format"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"text/template"

	"hipdnn/internal/base/ident"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"upper": strings.ToUpper, "bytes": cBytes, "cType": cType,
	"goType": goType, "cString": cString, "cScalar": cScalar, "list": cList,
}).ParseFS(templateFiles, "templates/*"))

func render(name string, data any) ([]byte, error) {
	var out bytes.Buffer
	err := templates.ExecuteTemplate(&out, name+".tmpl", data)
	return out.Bytes(), err
}

var goTypes = map[tensor.Type]string{
	tensor.F64: "float64", tensor.I64: "int64", tensor.I32: "int32", tensor.I8: "int8", tensor.I4: "int8",
	tensor.U8: "uint8", tensor.Bool: "uint8",
	tensor.I16: "int16", tensor.U16: "uint16", tensor.U32: "uint32", tensor.U64: "uint64",
}

// goType returns the Go type in which callers pass elements.
func goType(t tensor.Type) string {
	if t.IsFloat() && t != tensor.F64 {
		return "float32"
	}
	return goTypes[t]
}

const mostEmbedded = 1_900_000_000 // the linker takes 2 GB in all

// Go returns a package that embeds the plan behind a typed function.
func (p *Package) Go() ([]File, error) {
	name := strings.ReplaceAll(p.Name, "_", "") // a suffix such as _test or _linux would change how Go treats the file
	if token.IsKeyword(name) || types.Universe.Lookup(name) != nil || name == "main" || name == "init" {
		name += "graph"
	}
	sizes := slices.DeleteFunc(slices.Clone(p.Plans), func(one *plan.Plan) bool { return one.Arch != p.Plans[0].Arch })
	for _, one := range sizes {
		switch {
		case !slices.EqualFunc(one.Tensors, sizes[0].Tensors,
			func(a, b plan.Tensor) bool { return a.Name == b.Name && a.Type == b.Type }):
			return nil, fmt.Errorf("%w: a package for sizes that differ in their inputs or outputs", ops.ErrUnsupported)
		case len(one.Constants) > mostEmbedded:
			return nil, fmt.Errorf("%w: Go cannot embed %d bytes of weights; use --emit plan and runtime.LoadFile",
				ops.ErrUnsupported, len(one.Constants))
		case len(one.Dims) > 0 && len(sizes) > 1:
			return nil, fmt.Errorf("%w: a package with both a range and a list of sizes; give ranges alone, or use "+
				"--emit plan", ops.ErrUnsupported)
		}
	}
	source, err := render("package.go", map[string]any{
		"Sizes": sizes, "Several": len(sizes) > 1,
		"Package": name, "Graph": p.Plans[0].Name, "Archs": strings.Join(p.Archs(), ", "),
		"Dims": p.sizes(goName),
		"Ports": p.ports(func(key string) string {
			field := goName(key)
			if field == "Dims" && len(sizes) > 1 || field == "Sizes" && len(sizes[0].Dims) > 0 {
				return field + "0"
			}
			return field
		}),
	})
	if err == nil {
		source, err = format.Source(source)
	}
	return []File{{Name: name + ".go", Data: source}, {Name: name + ".plan", plan: p.File}}, err
}

func goName(key string) (name string) {
	for word := range strings.SplitSeq(ident.Stem(key, "tensor"), "_") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}
