package tile

import (
	"maps"
	"slices"
	"strings"

	"hipdnn/internal/base/num"
	"hipdnn/ir/kernel"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// This file does loop-invariant code motion on indices, as they are emitted. In a loop over k, the address
// tid*8 + block*4096 + k*64 becomes x_offset + k*64, and x_offset is computed before the loop. A scope's depth counts
// the loops and branches around it.

// hoist computes each part of an index in the outermost scope that can, under a name. It returns the index in terms of
// those names.
func (b *Builder) hoist(e index.Expr, stem string) index.Expr {
	e = b.substitutePinned(e)
	depth := b.depthOf(e)
	if depth < b.innermost() {
		return b.bind(e, stem)
	}
	return b.hoistTerms(e, stem, depth)
}

func (b *Builder) hoistGuard(guard index.Guard) index.Guard {
	hoisted := make(index.Guard, len(guard))
	for i, bound := range guard {
		hoisted[i] = b.hoistBound(bound, false)
	}
	return hoisted
}

// hoistBound treats one bound of a guard, and may name it in any case if it divides. Where it follows another,
// compilers would otherwise branch around its division, and repeat that for each load.
func (b *Builder) hoistBound(bound index.Bound, nameDivisions bool) index.Bound {
	bound.Expr = b.hoist(bound.Expr, "position")
	if nameDivisions && divides(bound.Expr) {
		bound.Expr = b.bind(bound.Expr, "position")
	}
	return bound
}

// divides reports whether an index has a quotient or a remainder by a constant that is no power of two.
func divides(e index.Expr) (found bool) {
	e.Walk(func(part index.Expr) {
		if part.Kind() == index.KindDiv || part.Kind() == index.KindMod {
			_, divisor := part.Operands()
			found = found || !num.IsPow2(divisor.Int())
		}
	})
	return found
}

// hoistTerms names the sum of those terms of e that are known outside the scope at a depth.
func (b *Builder) hoistTerms(e index.Expr, stem string, depth int) index.Expr {
	if e.IsDim() { // which the GPU's compiler computes once, in scalar registers
		return e
	}
	terms, constant := e.Terms()
	inner := index.Const(constant)
	var outer []index.Term
	for _, t := range terms {
		if b.depthOf(t.Atom) < depth {
			outer = append(outer, t)
		} else {
			inner = inner.Add(b.hoistWithinAtom(t.Atom, depth).Mul(t.Weight))
		}
	}
	return inner.Add(b.bind(index.Sum(outer, 0), stem))
}

// hoistWithinAtom treats the operands of a quotient, a remainder or the like. A sum among them gets a name in any case,
// since a quotient and a remainder often share it.
func (b *Builder) hoistWithinAtom(atom index.Expr, depth int) index.Expr {
	isXor, stem := atom.Kind() == index.KindXor, "flat"
	if isXor {
		stem = "swizzle"
	}
	return atom.Rebuild(func(operand index.Expr) index.Expr {
		if b.depthOf(operand) < depth || operand.Kind() == index.KindSum && !isXor {
			return b.bind(operand, stem)
		}
		return b.hoistTerms(operand, stem, depth)
	})
}

// NameIndex returns a variable that holds e, so that later expressions do not repeat it.
func (b *Builder) NameIndex(stem string, e index.Expr) index.Expr {
	return b.bind(b.substitutePinned(e), stem)
}

// bind returns a variable that holds e, in the outermost scope that can compute it. An e that is as short as a variable
// is returned as it is.
func (b *Builder) bind(e index.Expr, stem string) index.Expr {
	terms, _ := e.Terms()
	if e.IsDim() || len(terms) == 1 && terms[0].Atom.Kind() == index.KindVar {
		return e
	} else if e.IsSymbolic() && e.Least() == e.Most() {
		return index.Const(e.Least())
	}
	depth := b.depthOf(e)
	s := b.scopes[depth]
	if _, ok := s.bound[e]; !ok {
		value := b.hoistTerms(e, stem, depth)
		lo, hi := e.Range()
		s.bound[e] = b.variableBelow(stem, lo, hi, e.Extent(), depth)
		b.perLane[s.bound[e]] = !b.isScalar(e)
		s.body = append(s.body, &kernel.Bind{Var: s.bound[e], Expr: value})
	}
	return s.bound[e]
}

// bindInRange returns a variable that holds e, which the enclosing guards keep in [0, size). That is tighter than the
// expression itself shows, and lets the index simplifier drop bounds checks.
func (b *Builder) bindInRange(stem string, e index.Expr, size index.Dim) index.Expr {
	v := b.variableBelow(stem, 0, size.Most()-1, size, b.innermost())
	if v.IsConst() {
		return v
	}
	b.perLane[v] = !b.isScalar(e)
	b.Emit(&kernel.Bind{Var: v, Expr: e})
	return v
}

// IndexOf returns a variable that holds an i32 as it is now. The caller vouches for its range.
func (b *Builder) IndexOf(stem string, v *kernel.Value, lo, hi int) index.Expr {
	variable := b.variable(stem, lo, hi, b.innermost())
	b.perLane[variable] = true
	b.Emit(&kernel.BindValue{Var: variable, Value: v})
	return variable
}

// depthOf returns the depth of the innermost scope that defines a variable of e.
func (b *Builder) depthOf(e index.Expr) (depth int) {
	e.Vars(func(v index.Expr) { depth = max(depth, b.depth[v]) })
	return depth
}

// pin notes the variables to which a guard leaves one value, such as tid under tid < 1. Until the function that it
// returns is called, indices use that value. A compiler would find it too, but NVRTC 13.0 then folds ~x & 1 wrongly.
func (b *Builder) pin(guard index.Guard) (release func()) {
	outer := b.pinned
	for _, bound := range guard {
		terms, constant := bound.Expr.Terms()
		if len(terms) != 1 || terms[0].Atom.Kind() != index.KindVar || num.Abs(terms[0].Weight) != 1 {
			continue
		}
		lo, hi := bound.Expr.Range()
		if only := max(lo, 0); only == min(hi, bound.Size.Most()-1) {
			values := map[index.Expr]index.Expr{terms[0].Atom: index.Const((only - constant) * terms[0].Weight)}
			maps.Copy(values, b.pinned)
			b.pinned = values
		}
	}
	return func() { b.pinned = outer }
}

func (b *Builder) substitutePinned(e index.Expr) index.Expr {
	if b.pinned == nil {
		return e
	}
	return e.Subst(b.pinned)
}

// ref returns an element of an array in global or shared memory.
func (b *Builder) ref(m *kernel.Memory, offset index.Expr) kernel.Ref {
	stem := "shared"
	if m.Space != kernel.Shared {
		stem = strings.TrimSuffix(strings.TrimRight(m.Name, "0123456789"), pointerSuffix)
	}
	return kernel.Ref{Mem: m, Index: b.hoist(offset, stem+"_offset")}
}

// splitRef is [Builder.ref] with the index in three parts, on a chip whose compiler would otherwise keep an address in
// a register for each copy of an unrolled loop.
func (b *Builder) splitRef(m *kernel.Memory, offset index.Expr) kernel.Ref {
	if b.Chip.Dialect != target.AMD {
		return b.ref(m, offset)
	}
	variable, immediate := b.splitUnrolled(offset)
	lane := b.laneTerms(variable)
	scalar := variable.Sub(lane)
	for _, part := range []index.Expr{lane, scalar, immediate} {
		if least, _ := part.Range(); least < 0 { // a pointer must stay within its array
			return b.ref(m, offset)
		}
	}
	r := b.ref(m, lane)
	r.Scalar, r.Immediate = b.hoist(scalar, "stage_offset"), immediate
	r.Index = r.Index.Add(r.Scalar, immediate)
	return r
}

// splitUnrolled takes from an index the terms that are constant once the loops are unrolled.
func (b *Builder) splitUnrolled(e index.Expr) (variable, immediate index.Expr) {
	terms, constant := e.Terms()
	immediate = index.Sum(slices.DeleteFunc(terms, func(t index.Term) bool { return !b.isUnrolled(t.Atom) }), constant)
	return e.Sub(immediate), immediate
}

func (b *Builder) isUnrolled(e index.Expr) bool {
	unrolled := true
	e.Vars(func(v index.Expr) { unrolled = unrolled && b.unrolled[v] })
	e.Tables(func(string) { unrolled = false })
	return unrolled
}
