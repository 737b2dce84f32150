package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// Fusion visits the nodes in order, and gives each value one of three places:
//
//   - Owned: one region computes it and holds it in registers. That is so for an anchor, and for what follows from an
//     anchor element by element.
//   - Rematerialised: it depends on no anchor, so each region that needs it computes it again, as a prologue or within
//     an epilogue.
//   - Materialised: one region also writes it to memory, and later regions load it.
//
// In relu(matmul(exp(x), w) + b), the GEMM's region owns the matmul, the sum and the relu, and exp(x) is rematerialised
// as its prologue. If many tiles would repeat the exponential, exp(x) is materialised by a region of its own.

// Limits that keep a kernel's arguments, registers and compile time in bounds.
const (
	maxLoadedValues      = 48
	maxStores            = 32
	maxRegionNodes       = 200
	maxDepth             = 200 // of a chain of rematerialised values
	maxReductions        = 8
	maxGEMMs             = 2
	maxPartialReductions = 4
)

// In instructions: sending one element through memory costs about the first, and a launch about the second.
const memoryCost, launchCost = 32, 1 << 24

// region is a future kernel. Its anchors are reductions over the same rows, contractions that share an operand, or
// attention. A region without anchors is a pointwise kernel.
type region struct {
	order   int // a region reads only from regions of lower order; the first is 1
	anchors []*ir.Node
	dims    []index.Dim // of the values that it computes in full
	nodes   int         // how many it has taken on

	// partialReductions counts those of which each workgroup does its own tile's part. They pin a GEMM's tile.
	partialReductions int
	tile              *layout.Coord

	loads        []*ir.Node // the values that it reads from memory
	stores       []*ir.Node // of the graph's outputs
	materialised []*ir.Node // the values that it writes for later regions
}

func (r *region) isGEMM() bool { return len(r.anchors) > 0 && r.anchors[0].Op == ir.OpContract }

func (r *region) isReduction() bool { return len(r.anchors) > 0 && r.anchors[0].Op == ir.OpReduce }

// canTake reports whether a region can compute a value too: its inputs are ready in time, and the kernel stays small.
func (r *region) canTake(v value) bool {
	return v.readyAfter < r.order && r.nodes < maxRegionNodes && len(union(r.loads, v.loads)) <= maxLoadedValues
}

// value is what fusion knows about a node. Either it has an owner, or the other fields say what it takes to
// rematerialise it.
type value struct {
	owner *region

	loads      []*ir.Node // the values in memory that it is computed from
	readyAfter int        // the order of the last region that writes one of those
	cost       int        // in instructions, for one element
	depth      int
	fromScores bool // it follows from attention's scores, so it can never be materialised
}

type fusion struct {
	chip     *target.Chip
	frugal   bool // see [tunable.Choices]
	analysis schedule.Analysis
	regions  []*region
	stores   []*ir.Node
	storer   map[*ir.Node]*region // of each store that has been placed
	values   map[*ir.Node]value
	writer   map[*ir.Node]*region   // of each materialised value
	reasons  map[*ir.Node]string    // why it is materialised, for inspect and dumps
	readers  map[*ir.Node][]*region // of each value in memory
	passing  map[*ir.Node]passing
	outputs  map[*ir.Node]bool // the values that go to memory in any case

	users   map[*ir.Node][]*ir.Node
	cuts    map[*ir.Node]bool // see [epilogueCuts]
	repacks map[*ir.Node]bool // the nodes that pad a value or change its order, for a GEMM

	storesSoFar map[*ir.Buffer][]*ir.Node
}

// fuse cuts a function into one for each kernel. Every value stays in registers, unless its user needs it in other
// threads, or computing it again would cost more than its bytes.
func fuse(m *ir.Module, chip *target.Chip) {
	f := m.Funcs[0]
	u := &fusion{
		chip: chip, frugal: f.IsFrugal(), analysis: schedule.Analyse(f, chip),
		values: map[*ir.Node]value{}, writer: map[*ir.Node]*region{}, reasons: map[*ir.Node]string{},
		readers: map[*ir.Node][]*region{}, outputs: map[*ir.Node]bool{}, storer: map[*ir.Node]*region{},
		storesSoFar: map[*ir.Buffer][]*ir.Node{}, passing: map[*ir.Node]passing{},
	}
	u.users, u.cuts = usersOf(f), epilogueCuts(f, u.analysis)
	u.repacks = findRepacks(f, u.analysis.Locality)
	u.stores = slices.DeleteFunc(slices.Clone(f.Nodes), func(n *ir.Node) bool { return n.Op != ir.OpStore })
	for _, store := range u.stores {
		if len(store.Map) == 0 || storesReshaped(store, u.analysis.Locality) {
			u.outputs[store.Args[0]] = true
		}
	}
	u.placeCopies()
	for _, n := range f.Nodes {
		u.place(n)
	}
	for _, store := range u.stores {
		u.placeStore(store)
	}
	u.outline(m)
}

func (u *fusion) newRegion(dims []index.Dim) *region {
	r := &region{order: len(u.regions) + 1, dims: dims}
	u.regions = append(u.regions, r)
	return r
}

// valueIn says what it would take to have a node in a region, or with r nil, in one that owns nothing yet. A value that
// another region owns would be loaded. This only asks: [fusion.materialiseForeignArgs] makes it so.
func (u *fusion) valueIn(r *region, n *ir.Node) value {
	v, writer := u.values[n], u.writer[n]
	switch {
	case r != nil && v.owner == r:
		return value{}
	case writer != nil:
		return value{loads: []*ir.Node{n}, readyAfter: writer.order}
	case v.owner == nil:
		return v
	case materialisesArgInstead(n):
		return u.valueIn(nil, n.Args[0])
	}
	return value{loads: []*ir.Node{n}, readyAfter: v.owner.order}
}

// materialisesArgInstead reports whether a node's argument is the better one to send through memory: a view costs
// nothing to repeat, and a widening cast would only add bytes.
func materialisesArgInstead(n *ir.Node) bool { return n.Op == ir.OpView || widens(n) }

// computedIn is [fusion.valueIn] for computing a node from its arguments.
func (u *fusion) computedIn(r *region, n *ir.Node) value {
	const mostCost = 1 << 20 // a chain of diamonds doubles the cost at every step
	sum := value{cost: n.Op.Cost()}
	for _, arg := range n.Args {
		v := u.valueIn(r, arg)
		sum.loads = union(sum.loads, v.loads)
		sum.readyAfter = max(sum.readyAfter, v.readyAfter)
		sum.cost = min(sum.cost+v.cost, mostCost)
		sum.depth = max(sum.depth, v.depth+1)
		sum.fromScores = sum.fromScores || v.fromScores
	}
	return sum
}

func union(a, b []*ir.Node) []*ir.Node {
	a = slices.Clip(a)
	for _, n := range b {
		if !slices.Contains(a, n) {
			a = append(a, n)
		}
	}
	return a
}

// materialiseForeignArgs materialises those arguments of a node that a region other than r owns.
func (u *fusion) materialiseForeignArgs(r *region, n *ir.Node) {
	for _, arg := range n.Args {
		if owner := u.values[arg].owner; owner != nil && owner != r {
			u.materialise(arg, whyNotFused(n, owner))
		}
	}
}

const tooLarge = "the kernel would grow past its limits"

// whyNotFused says why a node cannot take a value from the registers of its owner.
func whyNotFused(n *ir.Node, owner *region) string {
	switch {
	case n.Op == ir.OpContract:
		return "a GEMM reads it, in tiles of its own"
	case n.Op == ir.OpScores || n.Op.ConsumesScores():
		return "attention reads it, in tiles of its own"
	case n.Op == ir.OpSort || n.Op == ir.OpMerge:
		return "a sort needs keys that other workgroups compute"
	case n.Op.IsDeltaRule(), n.Op == ir.OpUnitLowerInverse:
		return "a recurrence reads it, in an order of its own"
	case n.Op == ir.OpView && n.Elements().Typical() > n.Args[0].Elements().Typical():
		return "other workgroups read it too, through a broadcast or a window"
	case n.Op == ir.OpView:
		return "its user reads it in another order"
	case n.Op == ir.OpReduce && len(owner.anchors) < maxReductions:
		return "a reduction needs elements that other workgroups compute"
	case n.Op.IsElementwise() && owner.nodes < maxRegionNodes && len(owner.loads) < maxLoadedValues:
		return "its user also needs a value that is computed later"
	}
	return tooLarge
}

// materialise sends a value through memory, unless it is there already.
func (u *fusion) materialise(n *ir.Node, reason string) {
	if u.writer[n] != nil || len(n.Args) == 0 {
		return
	}
	writer := u.values[n].owner
	if materialisesArgInstead(n) {
		u.materialise(n.Args[0], reason)
		if writer == nil {
			u.values[n] = u.computedIn(nil, n)
		}
		return
	}
	if writer == nil {
		writer = u.findWriter(n)
	}
	writer.materialised = append(writer.materialised, n)
	u.writer[n], u.reasons[n] = writer, reason
}

// rematerialise leaves a node to each region that needs it.
func (u *fusion) rematerialise(n *ir.Node) {
	u.materialiseForeignArgs(nil, n)
	u.values[n] = u.computedIn(nil, n)
}

// own makes a region a node's owner.
func (u *fusion) own(r *region, n *ir.Node) {
	u.takeOn(r, u.computedIn(r, n))
	if n.Op.IsElementwise() && slices.Equal(n.Dims, r.dims) {
		u.noteArgs(n, passing{r, ir.Coords(n.Dims)})
	}
	u.materialiseForeignArgs(r, n)
	u.values[n] = value{owner: r}
}

// addAnchor makes a node one more anchor of a region, or if that is nil, the first of a new one with some dims.
func (u *fusion) addAnchor(r *region, n *ir.Node, dims []index.Dim) {
	if r == nil {
		r = u.newRegion(dims)
	}
	r.anchors = append(r.anchors, n)
	u.own(r, n)
}

// takeOn notes that a region computes one more value, and loads what that needs.
func (u *fusion) takeOn(r *region, v value) {
	for _, loaded := range v.loads {
		if !slices.Contains(r.loads, loaded) {
			r.loads = append(r.loads, loaded)
			u.readers[loaded] = append(u.readers[loaded], r)
		}
	}
	r.nodes++
}

// findSibling returns a recent region that suits, and that loads one of a value's inputs of at least so many elements.
// Joining it saves reading that input twice; XLA calls this sibling fusion. It returns nil if there is none.
func (u *fusion) findSibling(v value, leastElements int, suits func(r *region) bool) *region {
	const lookBack = 8
	for _, loaded := range v.loads {
		if loaded.Elements().Typical() < leastElements {
			continue
		}
		readers := u.readers[loaded]
		for _, r := range slices.Backward(readers[max(len(readers)-lookBack, 0):]) {
			if r.canTake(v) && suits(r) {
				return r
			}
		}
	}
	return nil
}

// latestRegion returns the latest region if it suits, or else nil. Joining it saves no bytes, but a launch.
func (u *fusion) latestRegion(v value, suits func(r *region) bool) *region {
	if len(u.regions) == 0 {
		return nil
	}
	if r := u.regions[len(u.regions)-1]; r.canTake(v) && suits(r) {
		return r
	}
	return nil
}

// findWriter gives a value without an owner to a region that will write it: a sibling, or else a new one.
func (u *fusion) findWriter(n *ir.Node) *region {
	v := u.valueIn(nil, n)
	mayBePadded := n.Elements().Typical()/2 + 1
	r := u.findSibling(v, mayBePadded, func(r *region) bool {
		return slices.Equal(r.dims, n.Dims) && (len(r.anchors) == 0 || r.isReduction() && !u.repacks[n]) &&
			len(r.stores)+len(r.materialised) < maxStores
	})
	if r == nil {
		r = u.newRegion(n.Dims)
	}
	u.takeOn(r, v)
	return r
}
