// Opgen writes what the descriptions in ops/spec determine: structs and builders, the files' names and numbers for
// them, the schema, the C descriptors, the C++ frontend, the manual's table and a round-trip test. Run it with
// `go generate ./ops`.
package main

import (
	"bytes"
	"embed"
	"flag"
	"fmt"
	"go/format"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"hipdnn/internal/base/atomicfile"
)

//go:embed templates
var templates embed.FS

// outputs are the files, each from the template of its own name. Those that are not code have a generated part.
var outputs = []struct{ part, path string }{
	{"frontend", "ops/operations_gen.go"},
	{"frontend", "docs/operations.md"},
	{"frontend", "capi/include/hipdnn_go/frontend/operations.hpp"},
	{"serialisation", "capi/include/hipdnn_go/operations.h"},
	{"serialisation", "internal/graph/nodetype/descriptors_gen.go"},
	{"serialisation", "internal/graph/nodetype/types_gen.go"},
	{"serialisation", "internal/graph/nodetype/roundtrip_gen_test.go"},
	{"serialisation", "format/graphbin/graph.fbs"},
}

var generatedPart = regexp.MustCompile(`(?s)Generated from ops/spec[^\n]*\n(.*?)[^\n]*End of what is generated`)

func main() {
	root := flag.String("root", ".", "the folder of the module")
	only := flag.String("only", "", "frontend or serialisation")
	dry := flag.Bool("dry-run", false, "name the files that would change, and change none")
	flag.Parse()
	if err := generate(*root, *only, *dry, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "opgen:", err)
		os.Exit(1)
	}
}

// generate writes nothing unless every file could be made.
func generate(root, only string, dry bool, report io.Writer) error {
	if !slices.Contains([]string{"", "frontend", "serialisation"}, only) {
		return fmt.Errorf("there is no part %q; choose frontend or serialisation", only)
	}
	s, err := readSpec(filepath.Join(root, "ops", "spec"))
	if err != nil {
		return err
	}
	changed := map[string][]byte{}
	for _, out := range outputs {
		// A file of code may be new, and any other will lack its markers.
		old, _ := os.ReadFile(filepath.Join(root, out.path))
		text, err := render(s, filepath.Base(out.path), old)
		if err != nil {
			return fmt.Errorf("%s: %w", out.path, err)
		} else if !bytes.Equal(text, old) && (only == "" || only == out.part) {
			changed[out.path] = text
		}
	}
	for _, out := range outputs {
		if text := changed[out.path]; text != nil {
			fmt.Fprintln(report, out.path)
			if dry {
				continue
			}
			if err := atomicfile.Write(filepath.Join(root, out.path), text, 0o666); err != nil {
				return err
			}
		}
	}
	return nil
}

func render(s spec, name string, old []byte) ([]byte, error) {
	t, err := template.New(name+".tmpl").Funcs(template.FuncMap{
		"upper": strings.ToUpper, "pointee": func(kind string) string { return kind[1:] },
		"comment": func(text string) (lines string) {
			for line := range strings.Lines(text) {
				lines += "// " + strings.TrimSuffix(line, "\n") + "\n"
			}
			return lines
		},
		"note": func(text string) string {
			if text == "" {
				return ""
			}
			return " // " + strings.Join(strings.Fields(text), " ")
		},
	}).ParseFS(templates, "templates/"+name+".tmpl")
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := t.Execute(&text, s); err != nil {
		return nil, err
	} else if strings.HasSuffix(name, ".go") {
		return format.Source(text.Bytes())
	}
	if slices.Contains([]string{".h", ".hpp"}, filepath.Ext(name)) {
		return text.Bytes(), nil
	}
	at := generatedPart.FindSubmatchIndex(old)
	if at == nil {
		return nil, fmt.Errorf("it lacks the lines that mark the generated part, which match %v", generatedPart)
	}
	return slices.Concat(old[:at[2]], text.Bytes(), old[at[3]:]), nil
}
