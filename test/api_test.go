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
	"slices"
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

// surface finds the part of the exported API that users are shown.
type surface struct {
	shown string // the user docs, the examples, and the template of generated packages
	lines []string
	seen  map[types.Object]bool
}

// shownFiles are the patterns of those files. The manual's other pages are about the compiler's inside.
var (
	shownFiles = []string{
		"README.md", "docs/*.md", "examples/*/*.go", "example_test.go", "*/example_test.go",
		"internal/driver/aot/templates/*go*",
	}
	insidePages = []string{"architecture.md", "contributing.md", "glossary.md", "rationale.md", "walkthrough.md"}
	// Of these packages, only the errors are promised.
	compilerFolders = []string{"tensor/index", "ir", "passes", "codegen", "jit", "target"}
)

func (s *surface) shows(pattern string, names ...any) bool {
	return regexp.MustCompile(fmt.Sprintf(pattern, names...)).MatchString(s.shown)
}

func isCompiler(p *types.Package) bool {
	return slices.ContainsFunc(compilerFolders, func(folder string) bool { return within(p.Path(), "hipdnn/"+folder) })
}

func isPublic(path string) bool {
	return within(path, "hipdnn") && !within(path, "hipdnn/internal") && !within(path, "hipdnn/test")
}

// addPackage adds the names that are shown after their package's, or alone as code.
func (s *surface) addPackage(p *types.Package) {
	for _, name := range p.Scope().Names() {
		if token.IsExported(name) && s.shows("(\\b%s\\.|`)%s\\b", p.Name(), name) {
			s.add(p.Scope().Lookup(name))
		}
	}
}

// add records a name, the types that it mentions, and those of their members that are shown.
func (s *surface) add(o types.Object) {
	if s.seen[o] || o.Pkg() == nil || !o.Exported() || !isPublic(o.Pkg().Path()) ||
		isCompiler(o.Pkg()) && !strings.HasPrefix(o.Name(), "Err") {
		return
	}
	s.seen[o] = true
	name := o.Pkg().Path() + "." + o.Name()
	if _, isType := o.(*types.TypeName); !isType {
		s.record(name, o.Type())
		return
	}
	s.lines = append(s.lines, name+" type")
	var members []types.Object
	for m := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
		members = append(members, m.Obj())
	}
	switch u := o.Type().Underlying().(type) {
	case *types.Struct:
		for f := range u.Fields() {
			members = append(members, f)
			if f.Embedded() {
				s.addTypes(f.Type())
			}
		}
	case *types.Interface: // users implement it, so no method may be added
		s.record(name, u)
		for m := range u.Methods() {
			s.addTypes(m.Type())
		}
	}
	for _, m := range members {
		if m.Exported() && s.shows("[.`]%s\\b|\\b%[1]s: ", m.Name()) {
			s.record(name+"."+m.Name(), m.Type())
		}
	}
}

func (s *surface) record(name string, t types.Type) {
	s.lines = append(s.lines, name+" "+spell(t))
	s.addTypes(t)
}

func (s *surface) addTypes(t types.Type) {
	switch t := t.(type) {
	case *types.Named:
		s.add(t.Obj())
	case *types.Signature:
		for _, v := range slices.Concat(slices.Collect(t.Params().Variables()),
			slices.Collect(t.Results().Variables())) {
			s.addTypes(v.Type())
		}
	case interface{ Elem() types.Type }:
		s.addTypes(t.Elem())
	}
}

func readAll(t *testing.T, patterns ...string) string {
	var all strings.Builder
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			testsAnExample := strings.HasPrefix(path, "examples") && strings.HasSuffix(path, "_test.go")
			if !slices.Contains(insidePages, filepath.Base(path)) && !testsAnExample {
				all.Write(text)
			}
		}
	}
	return all.String()
}

func TestWhatUsersAreShownIsTheRecordedAPI(t *testing.T) {
	t.Parallel()
	compiled, public := map[string]string{}, []string{}
	for line := range strings.Lines(testkit.Run(t, ".", "go", "list", "-export", "-deps", "-f",
		"{{if .Export}}{{.Name}} {{.ImportPath}} {{.Export}}{{end}}", "./...")) {
		words := strings.SplitN(strings.TrimSpace(line), " ", 3)
		name, path, exportData := words[0], words[1], words[2]
		compiled[path] = exportData
		if name != "main" && isPublic(path) {
			public = append(public, path)
		}
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(compiled[path])
	})
	s := &surface{shown: readAll(t, shownFiles...), seen: map[types.Object]bool{}}
	for _, path := range public {
		p, err := packages.Import(path)
		require.NoError(t, err)
		s.addPackage(p)
	}
	headers := readAll(t, "capi/include/hipdnn_go/*.h")
	for _, folder := range []string{"capi/library", "capi/plugin"} {
		for _, found := range regexp.MustCompile(`(?m)^//export (hipdnn\w+)`).
			FindAllStringSubmatch(readAll(t, folder+"/*.go"), -1) {
			if strings.Contains(headers, found[1]+"(") { // the others serve the Python package alone
				s.lines = append(s.lines, folder+" exports "+found[1])
			}
		}
	}
	testkit.Record(t, "testdata/api.txt", s.lines)
}
