package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/passes/schedule"
)

// epilogueCuts returns the values at which GEMMs' epilogues should end, although more could follow. In the gradient of
// a layer norm, g comes from a GEMM, and the next kernel reduces the rows of g·w and of g·w·x. An epilogue would have
// to store both products, where g alone is enough.
func epilogueCuts(f *ir.Func, analysis schedule.Analysis) map[*ir.Node]bool {
	e := findEpilogues(f)
	cuts := map[*ir.Node]bool{}
	for _, exits := range e.exits {
		if !slices.ContainsFunc(exits, func(x *ir.Node) bool { return e.isStoredOnlyToBeReduced(x, analysis) }) {
			continue
		}
		cut := exits[0]
		for _, x := range exits[1:] {
			cut = e.commonDominator(cut, x)
		}
		if !slices.ContainsFunc(exits, func(x *ir.Node) bool { return x != cut && !e.isCheapToComputeLater(x) }) {
			cuts[cut] = true
		}
	}
	return cuts
}

// epilogues holds the elementwise work that each GEMM's kernel could do.
type epilogues struct {
	users     map[*ir.Node][]*ir.Node
	position  map[*ir.Node]int
	gemmOf    map[*ir.Node]*ir.Node
	dominator map[*ir.Node]*ir.Node   // the latest value that lies on every path from the GEMM
	exits     map[*ir.Node][]*ir.Node // of each GEMM, the values that other kernels read
}

func findEpilogues(f *ir.Func) *epilogues {
	e := &epilogues{
		users: usersOf(f), position: map[*ir.Node]int{}, gemmOf: map[*ir.Node]*ir.Node{},
		dominator: map[*ir.Node]*ir.Node{}, exits: map[*ir.Node][]*ir.Node{},
	}
	latest := latestAnchors(f)
	for i, n := range f.Nodes {
		e.position[n] = i
		if n.Op == ir.OpContract {
			e.gemmOf[n] = n
		}
		if !n.Op.IsElementwise() || n.Op == ir.OpMaterialise {
			continue
		}
		for _, arg := range n.Args {
			if gemm := e.gemmOf[arg]; gemm != nil && gemm == latest[n] {
				e.gemmOf[n], e.dominator[n] = gemm, e.commonDominator(arg, e.dominator[n])
			}
		}
	}
	for _, n := range f.Nodes {
		if gemm := e.gemmOf[n]; gemm != nil && len(e.readersElsewhere(n)) > 0 {
			e.exits[gemm] = append(e.exits[gemm], e.storedAs(n))
		}
	}
	return e
}

// storedAs returns for a cast the optional rounding that would share its buffer, if there is one, and else the value.
func (e *epilogues) storedAs(x *ir.Node) *ir.Node {
	if x.Op == ir.OpCast {
		for _, other := range e.users[x.Args[0]] {
			if other.Op == ir.OpMayRound && other.Storage == x.Type {
				return other
			}
		}
	}
	return x
}

// commonDominator returns the latest value of an epilogue from which two others follow. The second may be nil.
func (e *epilogues) commonDominator(a, b *ir.Node) *ir.Node {
	for b != nil && a != b {
		if e.position[a] < e.position[b] {
			a, b = b, a
		}
		a = e.dominator[a]
	}
	return a
}

// readersElsewhere lists the users of an epilogue's value that lie in other kernels, and looks through views.
func (e *epilogues) readersElsewhere(x *ir.Node) (readers []*ir.Node) {
	pending := slices.Clone(e.users[x])
	for i := 0; i < len(pending); i++ {
		switch user := pending[i]; {
		case user.Op == ir.OpView:
			pending = append(pending, e.users[user]...)
		case user.Op != ir.OpStore && e.gemmOf[user] != e.gemmOf[x]:
			readers = append(readers, user)
		}
	}
	return readers
}

// isStoredOnlyToBeReduced leaves out the reductions that an epilogue can start, and a norm's sum of squares, for which
// see [fusion.lightenHandOver].
func (e *epilogues) isStoredOnlyToBeReduced(x *ir.Node, analysis schedule.Analysis) bool {
	readers := e.readersElsewhere(x)
	return len(readers) > 0 && !isSquare(x) && !slices.ContainsFunc(readers, func(reader *ir.Node) bool {
		return reader.Op != ir.OpReduce || reader.Args[0].IsSplitView() || analysis.Splits(reader) > 1
	})
}

// isCheapToComputeLater reports whether no reader of a value would take it as a prologue, and so many times over.
func (e *epilogues) isCheapToComputeLater(x *ir.Node) bool {
	return !slices.ContainsFunc(e.readersElsewhere(x), func(reader *ir.Node) bool {
		return reader.Op != ir.OpReduce && !reader.Op.IsElementwise()
	})
}

func isSquare(x *ir.Node) bool { return x.Op == ir.OpMul && x.Args[0] == x.Args[1] }

// latestAnchors returns for each node the last anchor that it waits for, if there is one.
func latestAnchors(f *ir.Func) map[*ir.Node]*ir.Node {
	latest, rank := map[*ir.Node]*ir.Node{}, map[*ir.Node]int{}
	for i, n := range f.Nodes {
		for _, arg := range n.Args {
			if rank[latest[arg]] > rank[latest[n]] {
				latest[n] = latest[arg]
			}
		}
		if n.Op.IsAnchor() {
			latest[n], rank[n] = n, i+1
		}
	}
	return latest
}
