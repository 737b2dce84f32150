package index

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"strconv"
	"strings"

	"hipdnn/internal/base/num"
)

// String prints e in the syntax that Go and C share.
func (e Expr) String() string { return e.Format("") }

// Format is like String, but wherever 32 bits may not suffice it passes the terms of a sum through
// the conversion named widen.
func (e Expr) Format(widen string) string {
	terms, constant := e.Terms()
	wide := widen != "" && e.Wide()
	var out strings.Builder
	sign := func(k int) {
		switch {
		case out.Len() > 0 && k < 0:
			out.WriteString(" - ")
		case out.Len() > 0:
			out.WriteString(" + ")
		case k < 0:
			out.WriteString("-")
		}
	}
	for _, t := range terms {
		text := t.Atom.atom(widen)
		alone := len(terms) == 1 && constant == 0 && t.Weight == 1
		switch kind := t.Atom.Kind(); {
		case wide && !t.Atom.Wide():
			text = widen + "(" + text + ")"
		case !alone && (kind == KindXor || (kind == KindDiv || kind == KindMod) && t.Weight != 1):
			text = "(" + text + ")"
		}
		sign(t.Weight)
		out.WriteString(text)
		if k := num.Abs(t.Weight); k != 1 {
			out.WriteString(" * " + strconv.Itoa(k))
		}
	}
	if constant != 0 || len(terms) == 0 {
		sign(constant)
		out.WriteString(strconv.Itoa(num.Abs(constant)))
	}
	return out.String()
}

func (e Expr) atom(widen string) string {
	a, b := e.Operands()
	switch e.Kind() {
	case KindVar:
		return e.Name()
	case KindLookup:
		return e.Name() + "[" + a.Format(widen) + "]"
	case KindMin, KindMax:
		name := "minimum"
		if e.Kind() == KindMax {
			name = "maximum"
		}
		if widen != "" && (a.Wide() || b.Wide()) {
			name += "<" + widen + ">"
		}
		return name + "(" + a.Format(widen) + ", " + b.Format(widen) + ")"
	}
	side := func(o Expr) string {
		if k := o.Kind(); k == KindSum || k == KindXor || e.Kind() == KindXor && k > KindVar {
			return "(" + o.Format(widen) + ")"
		}
		return o.Format(widen)
	}
	return side(a) + [...]string{KindDiv: " / ", KindMod: " % ", KindXor: " ^ "}[e.Kind()] + side(b)
}

// Parse reads what String prints. It looks variables up by name.
func Parse(text string, vars map[string]Expr) (Expr, error) {
	tree, err := parser.ParseExpr(text)
	if err != nil {
		return Expr{}, fmt.Errorf("index %q: %w", text, err)
	}
	e, ok := fromAST(tree, vars)
	if !ok {
		return Expr{}, fmt.Errorf(
			"index %q: only known variables, tables, minimum, maximum, +, -, ^, and *, / or %% by a constant are "+
				"allowed", text)
	}
	return e, nil
}

var functionKinds = map[string]Kind{"minimum": KindMin, "maximum": KindMax}

func fromAST(tree ast.Expr, vars map[string]Expr) (Expr, bool) {
	switch t := tree.(type) {
	case *ast.ParenExpr:
		return fromAST(t.X, vars)
	case *ast.Ident:
		e, ok := vars[t.Name]
		return e, ok
	case *ast.BasicLit:
		k, err := strconv.Atoi(t.Value)
		return Const(k), err == nil
	case *ast.IndexExpr:
		table, named := t.X.(*ast.Ident)
		if position, ok := fromAST(t.Index, vars); ok && named {
			return Lookup(table.Name, position), true
		}
	case *ast.CallExpr:
		kind := functionKinds[fmt.Sprint(t.Fun)]
		if kind != 0 && len(t.Args) == 2 {
			x, okX := fromAST(t.Args[0], vars)
			if y, okY := fromAST(t.Args[1], vars); okX && okY {
				return x.extreme(kind, y), true
			}
		}
	case *ast.UnaryExpr:
		if x, ok := fromAST(t.X, vars); ok && t.Op == token.SUB {
			return x.Mul(-1), true
		}
	case *ast.BinaryExpr:
		x, okX := fromAST(t.X, vars)
		y, okY := fromAST(t.Y, vars)
		if okX && okY {
			return binary(t.Op, x, y)
		}
	}
	return Expr{}, false
}

func binary(op token.Token, x, y Expr) (Expr, bool) {
	least, _ := x.Range()
	k, _ := y.Range()
	switch constant := y.Kind() == KindConst; {
	case op == token.ADD:
		return x.Add(y), true
	case op == token.SUB:
		return x.Add(y.Mul(-1)), true
	case op == token.XOR && least >= 0 && k >= 0:
		return x.Xor(y), true
	case op == token.MUL && constant:
		return x.Mul(k), true
	case op == token.MUL && x.Kind() == KindConst:
		return y.Mul(least), true
	case op == token.QUO && constant && k > 0:
		return x.Div(k), true
	case op == token.REM && constant && k > 0:
		return x.Mod(k), true
	}
	return Expr{}, false
}
