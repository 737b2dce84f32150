package aot

import (
	"bytes"
	"embed"
	"go/format"
	"go/token"
	"go/types"
	"strings"
	"text/template"

	"hipdnn/internal/ident"
	"hipdnn/tensor"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"shape": tensor.Shape, "upper": strings.ToUpper, "bytes": cBytes, "cType": cType,
	"goType": goType, "cScalar": cScalar, "list": cList,
}).ParseFS(templateFiles, "templates/*"))

func render(name string, data any) ([]byte, error) {
	var out bytes.Buffer
	err := templates.ExecuteTemplate(&out, name+".tmpl", data)
	return out.Bytes(), err
}

// goType returns the Go type in which callers pass elements.
func goType(t tensor.Type) string {
	if t.IsFloat() && t != tensor.F64 {
		return "float32"
	}
	return map[tensor.Type]string{
		tensor.F64: "float64", tensor.I64: "int64", tensor.I32: "int32", tensor.I8: "int8", tensor.I4: "int8", tensor.U8: "uint8", tensor.Bool: "uint8",
	}[t]
}

// Go returns a package that embeds the plan behind a typed function.
func (p *Package) Go() ([]File, error) {
	name := strings.ReplaceAll(p.Name, "_", "") // a suffix such as _test or _linux would change how Go treats the file
	if token.IsKeyword(name) || types.Universe.Lookup(name) != nil || name == "main" || name == "init" {
		name += "graph"
	}
	source, err := render("package.go", map[string]any{
		"Package": name, "Graph": p.Plans[0].Name, "Archs": strings.Join(p.Archs(), ", "),
		"Ports": p.ports(func(key string) (field string) {
			for word := range strings.SplitSeq(ident.Stem(key, "tensor"), "_") {
				field += strings.ToUpper(word[:1]) + word[1:]
			}
			return field
		}),
	})
	if err == nil {
		source, err = format.Source(source)
	}
	return []File{{name + ".go", source}, {name + ".plan", p.Marshal()}}, err
}
