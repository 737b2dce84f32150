package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// A kernel computes a value again for every distinct index map through which it is read. In
//
//	y = roll(x, 1) + roll(x, -1) - 2*x
//
// x is read through five maps, so after n such steps the first x would be computed 5^n times. Likewise the index
// expressions double with each reshape that follows a transpose. These limits say when it is cheaper to send a value
// through memory.
const (
	maxRepeatedLoads = 24  // for one element, beyond the first reading of each value
	maxRepeatedWork  = 400 // instructions, likewise
	maxLoads         = 64  // for one element, each of which takes registers
	maxReadings      = 128
	maxIndexSize     = 160 // of a composed map and its guard
)

// reading is a value that a node is computed from through one or more views, with the composed map.
type reading struct {
	source *ir.Node
	at     []index.Expr
	valid  index.Guard
}

func (r reading) equal(o reading) bool {
	return r.source == o.source && slices.Equal(r.at, o.at) && slices.Equal(r.valid, o.valid)
}

func (r reading) size() (size int) {
	for _, e := range r.at {
		size += e.Size()
	}
	for _, b := range r.valid {
		size += b.Expr.Size()
	}
	return size
}

// recipe is what it takes to compute one element of a node.
type recipe struct {
	loads    []*ir.Node // that it reads in its own order
	work     int        // instructions on the longest path from those, or from a view
	readings []reading
}

type materialiser struct {
	nodes        []*ir.Node
	position     map[*ir.Node]int
	recipes      map[*ir.Node]recipe
	materialised map[*ir.Node]bool
	fromScores   map[*ir.Node]bool // follows from attention's scores, which never reach memory
}

// materialise sends values through memory wherever computing them again would cost more, in time or in the size of the
// kernel. It comes first, since every later pass composes index maps.
func materialise(m *ir.Module, _ *target.Chip) {
	f := m.Funcs[0]
	u := &materialiser{
		nodes: f.Nodes, position: map[*ir.Node]int{}, recipes: map[*ir.Node]recipe{},
		materialised: map[*ir.Node]bool{}, fromScores: map[*ir.Node]bool{},
	}
	for i, n := range f.Nodes {
		u.position[n] = i
		follows := slices.ContainsFunc(n.Args, func(a *ir.Node) bool { return u.fromScores[a] })
		u.fromScores[n] = n.Op == ir.OpScores || follows && !n.Op.IsAnchor()
		if !u.fromScores[n] {
			u.add(n)
		}
	}
	if len(u.materialised) == 0 {
		return
	}
	rewrite(f, func(out *ir.Func, old, n *ir.Node) *ir.Node {
		out.Add(n)
		switch {
		case !u.materialised[old]:
			return n
		case n.Op == ir.OpMayRound:
			n.Hold(old.Holds)
			return out.Cast(out.Apply(ir.OpMaterialise, out.Cast(n, n.Storage)), n.Type)
		}
		return out.Apply(ir.OpMaterialise, n)
	})
}

// add finds a node's recipe, and materialises what it must to keep that within the limits.
func (u *materialiser) add(n *ir.Node) {
	u.recipes[n] = u.compose(n)
	for chosen := u.choose(n); chosen != nil; chosen = u.choose(n) {
		u.materialised[chosen] = true
		u.recipes[chosen] = u.compose(chosen)
		changed := map[*ir.Node]bool{chosen: true}
		for _, later := range u.nodes[u.position[chosen]+1 : u.position[n]+1] {
			if u.isRematerialised(later) &&
				slices.ContainsFunc(later.Args, func(a *ir.Node) bool { return changed[a] }) {
				changed[later], u.recipes[later] = true, u.compose(later)
			}
		}
	}
}

// isRematerialised reports whether a node is computed where it is used.
func (u *materialiser) isRematerialised(n *ir.Node) bool {
	return !u.materialised[n] && !u.fromScores[n] &&
		(n.Op == ir.OpView || n.Op.IsElementwise() && n.Op != ir.OpMaterialise)
}

func (u *materialiser) compose(n *ir.Node) (r recipe) {
	switch {
	case n.Op == ir.OpConst:
	case n.Op == ir.OpIndex:
		r.work = n.Op.Cost()
	case !u.isRematerialised(n):
		r.loads = []*ir.Node{n}
	case n.Op == ir.OpView:
		return u.composeView(n)
	default:
		for _, a := range n.Args {
			own := u.recipes[a]
			r.work = max(r.work, own.work+n.Op.Cost())
			r.loads = union(r.loads, own.loads)
			r.readings = withReadings(r.readings, own.readings)
		}
		r.loads = r.loads[:min(len(r.loads), maxLoadedValues)] // fusion allows no more
	}
	return r
}

func (u *materialiser) composeView(view *ir.Node) (r recipe) {
	x := view.Args[0]
	own, values := u.recipes[x], map[index.Expr]index.Expr{}
	for axis, v := range ir.Coords(x.Dims) {
		values[v] = view.Map[axis]
	}
	if len(own.loads) > 0 || own.work > 0 || len(own.readings) == 0 && len(view.Valid) > 0 {
		r.readings = []reading{{source: x, at: view.Map, valid: view.Valid}}
	}
	for _, inner := range own.readings {
		outer := reading{source: inner.source, valid: view.Valid.And(inner.valid.Subst(values))}
		for _, e := range inner.at {
			outer.at = append(outer.at, e.Subst(values))
		}
		r.readings = withReadings(r.readings, []reading{outer})
	}
	return r
}

func withReadings(known, more []reading) []reading {
	if len(known) == 0 {
		return more
	}
	known = slices.Clip(known)
	for _, r := range more {
		if !slices.ContainsFunc(known, r.equal) {
			known = append(known, r)
		}
	}
	return known
}

// choose returns the value to materialise next for a node's sake, or nil. That is the latest that is computed more than
// once, since all before it are then computed once too.
func (u *materialiser) choose(n *ir.Node) *ir.Node {
	if !u.isRematerialised(n) {
		return nil
	}
	var repeated *ir.Node
	var repeatedLoads, repeatedWork, indexSize int
	r, seen := u.recipes[n], map[*ir.Node]bool{}
	loads := len(r.loads)
	for _, each := range r.readings {
		source := u.recipes[each.source]
		loads, indexSize = loads+len(source.loads), max(indexSize, each.size())
		if seen[each.source] {
			repeatedLoads, repeatedWork = repeatedLoads+len(source.loads), repeatedWork+source.work
			if u.isRematerialised(each.source) && (repeated == nil || u.position[each.source] > u.position[repeated]) {
				repeated = each.source
			}
		}
		seen[each.source] = true
	}
	ownIndexSize := reading{at: n.Map, valid: n.Valid}.size()
	tooLarge := loads > maxLoads || len(r.readings) > maxReadings
	switch {
	case n.Op == ir.OpView && u.isRematerialised(n.Args[0]) && indexSize > maxIndexSize+2*ownIndexSize:
		return n.Args[0]
	case repeated != nil && (tooLarge || repeatedLoads > maxRepeatedLoads || repeatedWork > maxRepeatedWork):
		return repeated
	case tooLarge && n.Op != ir.OpView:
		return n
	}
	return nil
}
