package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/test/testkit"
)

// floors lists the folders from the lowest to the highest. A package imports only from its own floor and those below.
var floors = [][]string{
	{"internal/base"},
	{"tensor/index"},
	{"tensor/dim"},
	{"tensor"},
	{"ir", "target"},
	{"ops", "internal/graph", "format"},
	{"plan", "runtime", "internal/graph/graphfile"},
	{"verify", "train"},
	{"internal/backend"},
	{"passes"},
	{"codegen"},
	{"internal/toolchain", "jit", "engine/knob"},
	{"internal/driver"},
	{"."},
	{"internal/abi", "engine", "internal/driver/selftest"},
	{"capi", "cmd", "examples", "docs", "test"},
}

// independent lists, for some folders, the lower ones that they must not reach even through other packages.
var independent = map[string][]string{
	"runtime":          {"ir", "target", "ops"}, // a program that runs plans holds no compiler
	"internal/backend": {"ops", "verify", "runtime"},
	"passes":           {"ops", "verify", "runtime"},
	"codegen":          {"ops", "verify", "internal/backend", "passes"},
}

func within(path, folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

// floorOf goes by the longest folder that holds a package. It returns -1 if there is none.
func floorOf(path string) int {
	floor, longest := -1, 0
	for i, folders := range floors {
		for _, folder := range folders {
			if within(path, folder) && len(folder) > longest {
				floor, longest = i, len(folder)
			}
		}
	}
	return floor
}

// ourPackages maps each package's folder to those in one of go list's fields, such as Imports.
func ourPackages(t *testing.T, field string) map[string][]string {
	packages := map[string][]string{}
	listed := testkit.Run(t, ".", "go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...")
	for line := range strings.Lines(listed) {
		var ours []string
		for path := range strings.FieldsSeq(line) {
			if path == "hipdnn" {
				ours = append(ours, ".")
			} else if folder, ok := strings.CutPrefix(path, "hipdnn/"); ok {
				ours = append(ours, folder)
			}
		}
		packages[ours[0]] = ours[1:]
	}
	require.Contains(t, packages["passes"], "ir")
	return packages
}

func TestImportsPointDownward(t *testing.T) {
	t.Parallel()
	for path, imports := range ourPackages(t, "Imports") {
		require.GreaterOrEqual(t, floorOf(path), 0, "%s is on no floor", path)
		for _, imported := range imports {
			assert.LessOrEqual(t, floorOf(imported), floorOf(path), "%s imports %s", path, imported)
		}
	}
}

func TestIndependentPackagesStayApart(t *testing.T) {
	t.Parallel()
	for path, dependencies := range ourPackages(t, "Deps") {
		for folder, forbidden := range independent {
			for _, other := range forbidden {
				reaches := slices.ContainsFunc(dependencies, func(d string) bool { return within(d, other) })
				assert.False(t, within(path, folder) && reaches, "%s depends on %s", path, other)
			}
		}
	}
}
