// Package index is the algebra of tensor coordinates and addresses.
//
// An [Expr] is a constant plus a weighted sum of atoms: variables, quotients, remainders, exclusive ors,
// minima, maxima and values looked up in tables. Expressions are interned, so == compares them, and each knows its
// range. The constructors simplify. With t in [0,255] and j in [0,7]:
//
//	(8*t + j) / 64             is  t/8
//	(8*t + j) % 64             is  8*(t%8) + j
//	(t/28)*28 + t%28           is  t
//
// The second line is what proves that eight neighbouring elements can move as one vector.
//
// A size that is known only at run time is a [Symbol], and a [Dim] is an expression in symbols alone. It is the same
// for a whole launch, so an index can be multiplied and divided by one, and the same rules hold.
package index

import (
	"cmp"
	"hash/fnv"
	"math"
	"slices"
	"unique"

	"hipdnn/internal/base/num"
)

// Kind says what an expression is at its root.
type Kind uint8

// The kinds of expression. All but KindConst and KindSum are atoms.
const (
	KindConst Kind = iota
	KindVar
	KindDiv
	KindMod
	KindXor
	KindSum
	KindMin
	KindMax
	KindLookup

	// These arise only from run-time sizes.
	KindSymbol
	KindProduct   // of an atom and a [Dim] that is an atom
	KindQuotient  // by a [Dim] that is an atom
	KindRemainder // likewise
	KindGroup     // a sum of symbols in parentheses, as an operand of those three
)

// Expr is an integer expression. The zero Expr is not valid.
type Expr struct{ h unique.Handle[node] }

// node is k for a constant, a/k or a%k with a >= 0, a^b, min or max of a and b, name[a], or the sum k*a + b of an atom
// and the rest. A symbol has its typical value in k, and a variable whose extent is no constant has that in b.
type node struct {
	kind Kind
	// symbolic says that a symbol occurs in it or in a variable's extent, and varying that a variable or a lookup does.
	symbolic, varying bool

	name   string
	a, b   Expr
	k      int
	lo, hi int
	size   int    // see [Expr.Size]
	hash   uint64 // of the structure; orders terms the same way in every process
}

func intern(n node) Expr {
	const mixShift, goldenRatio = 29, 0x9e3779b97f4a7c15 // Fibonacci hashing
	mix := func(v uint64) { n.hash = (n.hash ^ v ^ n.hash>>mixShift) * goldenRatio }
	for _, v := range [...]int{int(n.kind) + 1, n.k, n.lo, n.hi} {
		mix(uint64(v))
	}
	n.symbolic, n.varying = n.kind == KindSymbol, n.kind == KindVar || n.kind == KindLookup
	for _, e := range [...]Expr{n.a, n.b} {
		if e != (Expr{}) {
			part := e.h.Value()
			mix(part.hash)
			n.size = min(n.size+part.size+1, math.MaxInt32)
			n.symbolic, n.varying = n.symbolic || part.symbolic, n.varying || part.varying
		}
	}
	if n.kind == KindVar {
		n.size = 0
	}
	return Expr{unique.Make(n)}
}

// Const returns the constant k.
func Const(k int) Expr {
	if uint(k) < uint(len(smallConstants)) {
		return smallConstants[k]
	}
	return intern(node{kind: KindConst, k: k, lo: k, hi: k})
}

var smallConstants = func() (all [1025]Expr) {
	for k := range all {
		all[k] = intern(node{kind: KindConst, k: k, lo: k, hi: k})
	}
	return all
}()

// These are the constants 0 and 1.
var (
	Zero = Const(0)
	One  = Const(1)
)

// Var returns a variable that runs from 0 to size-1. One of size 1 is the constant 0.
func Var[T Length](name string, size T) Expr {
	extent := Of(size)
	return Ranged(name, 0, max(extent.Most(), 1)-1).WithExtent(extent)
}

// WithExtent tells a variable that it stays below a dim, if that says more than its range.
func (e Expr) WithExtent(extent Dim) Expr {
	if extent.IsConst() || e.Kind() != KindVar {
		return e
	}
	n := e.h.Value()
	n.b = extent
	return intern(n)
}

// Ranged returns a variable that runs from lo to hi inclusive.
func Ranged(name string, lo, hi int) Expr {
	if lo == hi {
		return Const(lo)
	}
	return intern(node{kind: KindVar, name: name, lo: lo, hi: hi, hash: hashOf(name)})
}

func hashOf(name string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(name))
	return h.Sum64()
}

// Numbered is [Ranged] for a variable with a number above 0, which decides its place in a sum. Its name then has no
// effect on the form of any expression, so renaming a kernel's variables changes nothing else in its code.
func Numbered(name string, number, lo, hi int) Expr {
	if lo == hi {
		return Const(lo)
	}
	return intern(node{kind: KindVar, name: name, k: number, lo: lo, hi: hi})
}

// number returns that of a [Numbered] variable, and otherwise 0.
func (n *node) number() int {
	if n.kind != KindVar {
		return 0
	}
	return n.k
}

// Kind returns what e is at its root.
func (e Expr) Kind() Kind { return e.h.Value().kind }

// Name returns the name of a variable, or of a lookup's table.
func (e Expr) Name() string { return e.h.Value().name }

// Operands returns the two sides of an atom. Those of a quotient, remainder or exclusive or are never
// negative. A lookup's position is the first.
func (e Expr) Operands() (a, b Expr) {
	n := e.h.Value()
	if n.b != (Expr{}) {
		return n.a, n.b
	}
	return n.a, Const(n.k)
}

// Range returns bounds, both inclusive, on the values of e.
func (e Expr) Range() (lo, hi int) {
	n := e.h.Value()
	return n.lo, n.hi
}

// Size counts the operations and operands that it takes to write e out.
func (e Expr) Size() int { return e.h.Value().size + 1 }

// Term is an atom and its weight in a sum.
type Term struct {
	Atom   Expr
	Weight int
}

// Terms returns e as a sum, heaviest term first.
func (e Expr) Terms() (terms []Term, constant int) {
	for {
		switch n := e.h.Value(); n.kind {
		case KindConst:
			return terms, n.k
		case KindSum:
			terms, e = append(terms, Term{n.a, n.k}), n.b
		default:
			return append(terms, Term{e, 1}), 0
		}
	}
}

// MultipleOf reports whether every value of e is known to be a multiple of k.
func (e Expr) MultipleOf(k int) bool {
	terms, constant := e.Terms()
	return constant%k == 0 && !slices.ContainsFunc(terms, func(t Term) bool { return t.Weight%k != 0 })
}

// Wide reports whether adding up the terms of e may overflow 32 bits.
func (e Expr) Wide() bool {
	terms, constant := e.Terms()
	reach := num.Abs(constant)
	for _, t := range terms {
		lo, hi := t.Atom.Range()
		reach += num.Abs(t.Weight) * max(-lo, hi)
	}
	return reach > math.MaxInt32
}

// Add returns e plus the others.
func (e Expr) Add(others ...Expr) Expr {
	if len(others) == 1 && e == Zero {
		return others[0]
	} else if len(others) == 1 && others[0] == Zero {
		return e
	}
	terms, constant := e.Terms()
	for _, o := range others {
		more, k := o.Terms()
		terms, constant = append(terms, more...), constant+k
	}
	return Sum(terms, constant)
}

// Sub returns e - o.
func (e Expr) Sub(o Expr) Expr { return e.Add(o.Mul(-1)) }

// Plus returns e + k.
func (e Expr) Plus(k int) Expr { return e.Add(Const(k)) }

// Mul returns e * k.
func (e Expr) Mul(k int) Expr {
	if k == 1 {
		return e
	}
	terms, constant := e.Terms()
	return Sum(scaled(terms, k), constant*k)
}

func scaled(terms []Term, k int) []Term {
	for i := range terms {
		terms[i].Weight *= k
	}
	return terms
}

// Sum is the inverse of [Expr.Terms]. It may reorder its argument.
func Sum(terms []Term, constant int) Expr {
	terms = merged(terms)
	if e, ok := rejoin(terms, constant); ok {
		return e
	}
	if e, ok := rejoinSymbolic(terms, constant); ok {
		return e
	}
	if len(terms) == 1 && terms[0].Weight == 1 && constant == 0 {
		return terms[0].Atom
	}
	e, lo, hi := Const(constant), constant, constant
	for _, t := range slices.Backward(terms) {
		a, b := t.Atom.Range()
		lo, hi = lo+min(a*t.Weight, b*t.Weight), hi+max(a*t.Weight, b*t.Weight)
		e = intern(node{kind: KindSum, a: t.Atom, k: t.Weight, b: e, lo: lo, hi: hi})
	}
	return e
}

// merged adds up equal atoms, drops zeros and sorts.
func merged(terms []Term) []Term {
	out := terms[:0]
	for _, t := range terms {
		if i := slices.IndexFunc(out, func(o Term) bool { return o.Atom == t.Atom }); i >= 0 {
			out[i].Weight += t.Weight
		} else {
			out = append(out, t)
		}
	}
	out = slices.DeleteFunc(out, func(t Term) bool { return t.Weight == 0 })
	slices.SortFunc(out, func(a, b Term) int {
		if c := cmp.Compare(num.Abs(b.Weight), num.Abs(a.Weight)); c != 0 {
			return c
		}
		x, y := a.Atom.h.Value(), b.Atom.h.Value()
		return cmp.Or(cmp.Compare(x.number(), y.number()), cmp.Compare(x.name, y.name), cmp.Compare(x.hash, y.hash))
	})
	return out
}

// Xor returns the bitwise exclusive or of two expressions that are never negative.
func (e Expr) Xor(o Expr) Expr {
	a, b := e.h.Value(), o.h.Value()
	switch {
	case a.kind == KindConst && b.kind == KindConst:
		return Const(a.k ^ b.k)
	case b.hi == 0 || e.MultipleOf(num.CeilPow2(b.hi+1)) || o.MultipleOf(num.CeilPow2(a.hi+1)):
		return e.Add(o) // no bit in common
	}
	return intern(node{kind: KindXor, a: e, b: o, hi: num.CeilPow2(max(a.hi, b.hi)+1) - 1})
}

// Subst replaces variables, all at once, and simplifies.
func (e Expr) Subst(values map[Expr]Expr) Expr {
	changes := false
	e.Vars(func(v Expr) { changes = changes || values[v] != Expr{} })
	if !changes {
		return e
	}
	if e.Kind() == KindVar {
		return values[e]
	}
	return e.Rebuild(func(part Expr) Expr { return part.Subst(values) })
}

// Eval computes e from the values of its variables, as if each table held its own positions and each symbol had its
// typical value.
func (e Expr) Eval(value func(v Expr) int) int {
	return e.eval(func(leaf Expr) int {
		if n := leaf.h.Value(); n.kind == KindSymbol {
			return n.k
		}
		return value(leaf)
	})
}

// At computes a dim from a value for each of its symbols.
func (e Expr) At(symbols []Dim, values []int) int {
	return e.eval(func(symbol Expr) int { return values[slices.Index(symbols, symbol)] })
}

func (e Expr) eval(value func(leaf Expr) int) int {
	switch n := e.h.Value(); n.kind {
	case KindConst:
		return n.k
	case KindVar, KindSymbol:
		return value(e)
	case KindDiv:
		return n.a.eval(value) / n.k
	case KindMod:
		return n.a.eval(value) % n.k
	case KindXor:
		return n.a.eval(value) ^ n.b.eval(value)
	case KindMin:
		return min(n.a.eval(value), n.b.eval(value))
	case KindMax:
		return max(n.a.eval(value), n.b.eval(value))
	case KindLookup, KindGroup:
		return n.a.eval(value)
	case KindProduct:
		return n.a.eval(value) * n.b.eval(value)
	case KindQuotient:
		return n.a.eval(value) / max(n.b.eval(value), 1)
	case KindRemainder:
		return n.a.eval(value) % max(n.b.eval(value), 1)
	default:
		return n.k*n.a.eval(value) + n.b.eval(value)
	}
}

// Vars calls visit for each occurrence of a variable.
func (e Expr) Vars(visit func(v Expr)) {
	e.Eval(func(v Expr) int { visit(v); return 0 })
}

// Uses reports whether the variable v occurs in e.
func (e Expr) Uses(v Expr) bool {
	found := false
	e.Vars(func(o Expr) { found = found || o == v })
	return found
}
