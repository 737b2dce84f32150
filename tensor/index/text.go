package index

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strconv"
	"strings"

	"hipdnn/internal/base/num"
)

// String prints e in the syntax that Go and C share.
func (e Expr) String() string { return e.Format("") }

// Format is like String, but for a kernel's source. Wherever 32 bits may not suffice it passes the terms of a sum
// through the conversion named widen. Symbols and division by them are spelt with [Expr.Parameter] and
// [Expr.DividerParameter].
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
		case !alone && (kind == KindXor || t.Atom.isDivision() && t.Weight != 1):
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
	case KindSymbol, KindGroup, KindProduct, KindQuotient, KindRemainder:
		return e.symbolicAtom(widen)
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

func (e Expr) isDivision() bool {
	return slices.Contains([]Kind{KindDiv, KindMod, KindQuotient, KindRemainder}, e.Kind())
}

func (e Expr) symbolicAtom(widen string) string {
	a, b := e.Operands()
	factor := func(o Expr) string {
		if o.isDivision() || o.Kind() == KindXor || o.Kind() == KindSum || o == b && o.Kind() == KindProduct {
			return "(" + o.Format(widen) + ")"
		}
		return o.Format(widen)
	}
	switch kind, inKernel := e.Kind(), widen != ""; {
	case kind == KindSymbol && inKernel:
		return e.Parameter()
	case kind == KindSymbol:
		return e.Name()
	case kind == KindGroup:
		return "(" + a.Format(widen) + ")"
	case kind == KindProduct && inKernel && e.Wide():
		return widen + "(" + a.Format(widen) + ") * " + factor(b)
	case kind == KindProduct:
		return factor(a) + " * " + factor(b)
	case kind == KindQuotient && !inKernel:
		return factor(a) + " / " + factor(b)
	case !inKernel:
		return factor(a) + " % " + factor(b)
	case kind == KindQuotient && e.UsesDivider():
		return fmt.Sprintf("fast_div(%s, %s)", a.Format(widen), b.DividerParameter())
	case kind == KindQuotient:
		return fmt.Sprintf("wide_div(%s, %s)", a.Format(widen), b.ungrouped().Format(widen))
	case e.UsesDivider():
		return fmt.Sprintf("fast_mod(%s, %s, %s)", a.Format(widen), b.ungrouped().Format(widen), b.DividerParameter())
	}
	return fmt.Sprintf("wide_mod(%s, %s)", a.Format(widen), b.ungrouped().Format(widen))
}

// UsesDivider reports whether e is a division by a dim of numbers so small that a multiplication can do it.
func (e Expr) UsesDivider() bool {
	n := e.h.Value()
	return (n.kind == KindQuotient || n.kind == KindRemainder) && !n.a.Wide() && !n.b.Wide()
}

// Parameter returns the name under which a kernel takes a symbol's value.
func (e Expr) Parameter() string { return e.Name() + "_size" }

// DividerParameter returns the name under which a kernel takes the constants for dividing by a dim.
func (e Expr) DividerParameter() string {
	if e.Kind() == KindSymbol {
		return e.Name() + "_divider"
	}
	return fmt.Sprintf("%s_%08x_divider", e.Symbols(nil)[0].Name(), uint32(e.h.Value().hash))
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
			"index %q: only known variables, tables, minimum, maximum, +, -, ^, and *, / or %% by a constant or "+
				"a size are allowed", text)
	}
	return e, nil
}

// ParseDim is [Parse] for a user's text, which must be a [Dim]. It refuses ^, which a user may mean as a power.
func ParseDim(text string, symbols map[string]Dim) (Dim, error) {
	const longest = 2000
	if len(text) > longest || strings.Contains(text, "^") {
		return Zero, fmt.Errorf("a size has at most %d characters, and no ^", longest)
	}
	e, err := Parse(text, symbols)
	if err != nil {
		return Zero, err
	} else if !e.IsDim() || e.reach() > greatestReach {
		return Zero, fmt.Errorf("%q is no size", text)
	}
	return e, nil
}

// greatestReach keeps what is parsed well within 64 bits.
const greatestReach = 1 << 51

// reach returns the greatest magnitude that e can have.
func (e Expr) reach() float64 { return max(-float64(e.Least()), float64(e.Most())) }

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
	switch isDivisor := y.IsDim() && k >= 0 && y.Most() > 0; {
	case x.IsDim() && y.IsDim() &&
		(max(x.reach(), y.reach()) > greatestReach || op == token.MUL && x.reach()*y.reach() > greatestReach):
	case op == token.ADD:
		return x.Add(y), true
	case op == token.SUB:
		return x.Add(y.Mul(-1)), true
	case op == token.XOR && least >= 0 && k >= 0:
		return x.Xor(y), true
	case op == token.MUL && (x.IsDim() || y.IsDim()):
		return x.Times(y), true
	case op == token.QUO && isDivisor:
		return x.Over(y), true
	case op == token.REM && isDivisor:
		return x.Rem(y), true
	}
	return Expr{}, false
}
