package test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn/test/testkit"
)

// spell writes a type without the names of its parameters, which no caller depends on.
func spell(t types.Type) string {
	if f, ok := t.(*types.Signature); ok {
		list := func(vars *types.Tuple) string {
			var parts []string
			for v := range vars.Variables() {
				parts = append(parts, spell(v.Type()))
			}
			return strings.Join(parts, ", ")
		}
		generic := ""
		for p := range f.TypeParams().TypeParams() {
			generic += fmt.Sprintf("[%v %s]", p, spell(p.Constraint()))
		}
		variadic := ""
		if f.Variadic() {
			variadic = "..."
		}
		return fmt.Sprintf("func%s(%s%s) (%s)", generic, list(f.Params()), variadic, list(f.Results()))
	}
	return types.TypeString(t, (*types.Package).Name)
}

// promises returns a line for all that a program can rely on in an exported name.
func promises(o types.Object) (lines []string) {
	say := func(member, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("%s.%s%s ", o.Pkg().Path(), o.Name(), member)+fmt.Sprintf(format, args...))
	}
	if c, ok := o.(*types.Const); ok {
		say("", "const %s = %v", spell(c.Type()), c.Val())
		return lines
	} else if _, ok := o.(*types.TypeName); !ok {
		say("", "%s", spell(o.Type()))
		return lines
	}
	switch u := o.Type().Underlying().(type) {
	case *types.Struct:
		say("", "struct")
		if types.Comparable(u) {
			say("", "is comparable")
		}
		for f := range u.Fields() {
			if f.Exported() {
				embeds := ""
				if f.Embedded() {
					embeds = "embeds "
				}
				say("."+f.Name(), "%s%s", embeds, spell(f.Type()))
			}
		}
	case *types.Interface:
		say("", "%s", spell(u)) // to which nothing may be added
	default:
		say("", "type %s", spell(u))
	}
	byValue := types.NewMethodSet(o.Type())
	for m := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
		if f := m.Obj(); f.Exported() {
			receiver := ""
			if byValue.Lookup(f.Pkg(), f.Name()) == nil {
				receiver = "by pointer "
			}
			say("."+f.Name(), "%s%s", receiver, spell(f.Type()))
		}
	}
	return lines
}

func TestTheExportedAPIIsTheRecordedOne(t *testing.T) {
	t.Parallel()
	compiled, public := map[string]string{}, []string{}
	for line := range strings.Lines(testkit.Run(t, ".", "go", "list", "-export", "-deps", "-f",
		"{{if .Export}}{{.Name}} {{.ImportPath}} {{.Export}}{{end}}", "./...")) {
		words := strings.SplitN(strings.TrimSpace(line), " ", 3)
		compiled[words[1]] = words[2]
		if words[0] != "main" && strings.HasPrefix(words[1], "hipdnn") && !strings.Contains(words[1], "/internal/") {
			public = append(public, words[1])
		}
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(compiled[path])
	})
	var lines []string
	for _, path := range public {
		p, err := packages.Import(path)
		require.NoError(t, err)
		for _, name := range p.Scope().Names() {
			if token.IsExported(name) {
				lines = append(lines, promises(p.Scope().Lookup(name))...)
			}
		}
	}
	sources, err := filepath.Glob("capi/*/*.go")
	require.NoError(t, err)
	for _, path := range sources {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, found := range regexp.MustCompile(`(?m)^//export (hipdnn\w+)`).FindAllSubmatch(text, -1) {
			lines = append(lines, fmt.Sprintf("%s exports %s", filepath.Dir(path), found[1]))
		}
	}
	testkit.Record(t, "testdata/api.txt", lines)
}
