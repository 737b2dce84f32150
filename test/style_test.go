package test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// hidesAnEffect reports whether the statement in the header of an if or a switch does more than declare variables, or
// assign to err or ok.
func hidesAnEffect(header ast.Stmt) bool {
	assignment, ok := header.(*ast.AssignStmt)
	if !ok || assignment.Tok == token.DEFINE {
		return header != nil && !ok
	}
	last, ok := assignment.Lhs[len(assignment.Lhs)-1].(*ast.Ident)
	return !ok || len(assignment.Rhs) > 1 || last.Name != "err" && last.Name != "ok"
}

func isMapLiteral(e ast.Expr) bool {
	literal, ok := e.(*ast.CompositeLit)
	if ok {
		_, ok = literal.Type.(*ast.MapType)
	}
	return ok
}

// styleFaults holds the rules of plain Go for which golangci-lint has no linter.
func styleFaults(t *testing.T, path string, source any) (faults []string) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, parser.SkipObjectResolution)
	require.NoError(t, err)
	for node := range ast.Preorder(file) {
		var header ast.Stmt
		switch n := node.(type) {
		case *ast.IfStmt:
			header = n.Init
		case *ast.SwitchStmt:
			header = n.Init
		case *ast.IndexExpr:
			if isMapLiteral(n.X) {
				faults = append(faults, fmt.Sprint(files.Position(n.Pos()), ": a map stands in for a switch"))
			}
		}
		if hidesAnEffect(header) {
			faults = append(faults, fmt.Sprint(files.Position(header.Pos()), ": an effect hides in a header"))
		}
	}
	return faults
}

func TestTheSourceIsPlainGo(t *testing.T) {
	t.Parallel()
	for folder := range ourPackages(t, "Imports") {
		paths, err := filepath.Glob(filepath.Join(folder, "*.go"))
		require.NoError(t, err)
		for _, path := range paths {
			assert.Empty(t, styleFaults(t, path, nil))
		}
	}
}

func TestStyleFaultsAreFound(t *testing.T) {
	for body, count := range map[string]int{
		"if wait(); done {}":                 1,
		"if x = next(); x > 0 {}":            1,
		"switch n++; n {}":                   1,
		"_ = map[bool]int{true: 1}[done]":    1,
		"if err = next(); err != nil {}":     0,
		"if x, ok := table[key]; ok { x() }": 0,
	} {
		assert.Len(t, styleFaults(t, "sample.go", "package p; func f() {"+body+"}"), count, body)
	}
}
