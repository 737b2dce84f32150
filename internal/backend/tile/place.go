package tile

import (
	"maps"
	"strings"

	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
)

// hoist names the parts of an index that do not change in the current scope, and computes each in the
// outermost scope that can. It returns the index in terms of those names.
func (b *Builder) hoist(e index.Expr, stem string) index.Expr {
	e = b.substitutePinned(e)
	depth := b.depthOf(e)
	if depth < len(b.scopes)-1 {
		return b.bind(e, stem)
	}
	return b.hoistTerms(e, stem, depth)
}

// pin notes the variables to which a guard leaves one value, until the function that it returns is called. Indices then use that value.
// A compiler would find it too, but NVRTC 13.0 folds ~x & 1 wrongly where a branch tells it x.
func (b *Builder) pin(guard index.Guard) (release func()) {
	outer := b.pinned
	for _, bound := range guard {
		terms, constant := bound.Expr.Terms()
		if len(terms) != 1 || terms[0].Atom.Kind() != index.KindVar || max(terms[0].Weight, -terms[0].Weight) != 1 {
			continue
		}
		if lo, hi := bound.Expr.Range(); max(lo, 0) == min(hi, bound.Size-1) {
			values := map[index.Expr]index.Expr{terms[0].Atom: index.Const((max(lo, 0) - constant) * terms[0].Weight)}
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

// NameIndex returns a variable that holds e, so that later expressions do not repeat it.
func (b *Builder) NameIndex(stem string, e index.Expr) index.Expr {
	return b.bind(b.substitutePinned(e), stem)
}

// hoistTerms places the parts of e that are known before the scope at the given depth.
func (b *Builder) hoistTerms(e index.Expr, stem string, depth int) index.Expr {
	terms, constant := e.Terms()
	sum := index.Const(constant)
	var outer []index.Term
	for _, t := range terms {
		if b.depthOf(t.Atom) < depth {
			outer = append(outer, t)
		} else {
			sum = sum.Add(b.hoistWithinAtom(t.Atom, depth).Mul(t.Weight))
		}
	}
	return sum.Add(b.bind(index.Sum(outer, 0), stem))
}

func (b *Builder) hoistWithinAtom(atom index.Expr, depth int) index.Expr {
	stem := "flat"
	if atom.Kind() == index.KindXor {
		stem = "unit"
	}
	return atom.Rebuild(func(e index.Expr) index.Expr {
		defer func() { stem = strings.Replace(stem, "unit", "phase", 1) }()
		if b.depthOf(e) < depth || e.Kind() == index.KindSum && atom.Kind() != index.KindXor {
			return b.bind(e, stem)
		}
		return b.hoistTerms(e, stem, depth)
	})
}

// bind returns a variable that holds e, unless e is as short as one.
func (b *Builder) bind(e index.Expr, stem string) index.Expr {
	if terms, _ := e.Terms(); len(terms) == 0 || len(terms) == 1 && terms[0].Atom.Kind() == index.KindVar {
		return e
	}
	depth := b.depthOf(e)
	s := b.scopes[depth]
	if _, ok := s.bound[e]; !ok {
		value := b.hoistTerms(e, stem, depth)
		lo, hi := e.Range()
		s.bound[e] = b.variable(stem, lo, hi, depth)
		s.body = append(s.body, &kernel.Bind{Var: s.bound[e], Expr: value})
	}
	return s.bound[e]
}

func (b *Builder) depthOf(e index.Expr) (depth int) {
	e.Vars(func(v index.Expr) { depth = max(depth, b.depth[v]) })
	return depth
}

func (b *Builder) hoistGuard(guard index.Guard) index.Guard {
	placed := make(index.Guard, len(guard))
	for i, bound := range guard {
		placed[i] = index.Bound{Expr: b.hoist(bound.Expr, "edge"), Size: bound.Size}
	}
	return placed
}

// ref returns an element of an array in memory.
func (b *Builder) ref(m *kernel.Memory, offset index.Expr) kernel.Ref {
	if m.Space == kernel.Shared {
		return kernel.Ref{Mem: m, Index: b.hoist(offset, "slot")}
	}
	stem := m.Name[:strings.LastIndexByte(m.Name, '_')]
	return kernel.Ref{Mem: m, Index: b.hoist(offset, stem+"_offset")}
}
