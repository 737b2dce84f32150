package passes

import (
	"cmp"
	"slices"

	"hipdnn/internal/backend/kernels/attention"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// place decides which region computes a node, by the node's kind. Stores are placed last, by [fusion.placeStore].
func (u *fusion) place(n *ir.Node) {
	if u.repacks[n] {
		u.takeFromReduction(n.Args[0])
	}
	switch n.Op {
	case ir.OpLoad:
		u.placeLoad(n)
	case ir.OpStore:
		u.noteStore(n)
	case ir.OpContract:
		u.placeGEMM(n)
	case ir.OpReduce:
		u.placeReduction(n)
	case ir.OpScores:
		u.placeScores(n)
	case ir.OpScoreMatMul, ir.OpAttention, ir.OpScoreSum:
		u.placeAttention(n)
	case ir.OpRowMax, ir.OpRowSum, ir.OpFinalState, ir.OpCheckpoints:
		u.own(u.values[n.Args[0]].owner, n)
	case ir.OpSort, ir.OpMerge, ir.OpDeltaRule, ir.OpChunkedDeltaRule, ir.OpUnitLowerInverse:
		u.materialiseForeignArgs(nil, n)
		u.addAnchor(nil, n, n.Dims)
	case ir.OpMaterialise:
		u.placeElementwise(n)
		u.materialise(n, whyRequested(n))
		u.values[n] = u.valueIn(nil, n)
	default:
		u.placeElementwise(n)
	}
	if u.cuts[n] && u.values[n].owner != nil {
		u.materialise(n, "a reduction needs elements that other workgroups compute")
		u.values[n] = u.valueIn(nil, n)
	}
}

// whyRequested says why an earlier pass has asked for a value to be materialised.
func whyRequested(n *ir.Node) string {
	switch {
	case len(n.Axes) > 0:
		return "many tiles read it, so it is repacked into a layout that they can read as vectors"
	case n.Args[0].AddsAtomically():
		return "other workgroups add to it too"
	case n.Args[0].Op.IsAnchor() && n.Type.IsFloat():
		return "other workgroups compute the splits that it is merged with"
	}
	return "it is an index table, or its users would compute it many times over, or fusion is off"
}

// placeElementwise gives an elementwise operation or a view to the latest region that owns one of its arguments, if it
// can. Otherwise the node is rematerialised.
func (u *fusion) placeElementwise(n *ir.Node) {
	if slices.ContainsFunc(n.Args, func(arg *ir.Node) bool { return u.values[arg].fromScores }) {
		u.rematerialise(n)
		return
	}
	r := u.findOwner(n)
	if n.Op.IsElementwise() && n.Op != ir.OpMaterialise {
		u.handOverSources(n, r)
		r = u.findOwner(n)
	}
	if r != nil {
		if n.IsSplitView() {
			u.addPartialReduction(r)
		}
		u.own(r, n)
		return
	}
	u.materialiseForeignArgs(nil, n)
	if isSlidingWindow(n) {
		u.limitWindowPrologue(n)
	}
	if v := u.computedIn(nil, n); len(v.loads) > maxLoadedValues || v.depth > maxDepth {
		const mostArgs = 3
		for _, arg := range n.Args {
			if a := u.valueIn(nil, arg); len(a.loads) > maxLoadedValues/mostArgs || a.depth >= maxDepth {
				u.materialise(arg, tooLarge)
			}
		}
	}
	u.values[n] = u.computedIn(nil, n)
	u.materialiseIfRepeated(n)
}

// isSlidingWindow reports whether a view shows each element several times, at positions that two of its axes add up to.
func isSlidingWindow(n *ir.Node) bool {
	const leastOverlap = 4
	if n.Op != ir.OpView || n.Elements().Typical() < leastOverlap*n.Args[0].Elements().Typical() {
		return false
	}
	return slices.ContainsFunc(n.Map, func(e index.Expr) bool {
		terms, _ := e.Terms()
		unitSteps := slices.DeleteFunc(terms, func(t index.Term) bool {
			return t.Atom.Kind() != index.KindVar || num.Abs(t.Weight) != 1
		})
		return len(unitSteps) > 1
	})
}

// limitWindowPrologue materialises what a window slides over, if computing that for each tap would cost more.
func (u *fusion) limitWindowPrologue(window *ir.Node) {
	const tapsPerRead = 3 // since a thread shares its reads among neighbouring outputs
	source := window.Args[0]
	reads := window.Elements().Typical() / source.Elements().Typical() / tapsPerRead
	if !u.isGoodPrologue(source, reads) {
		u.materialise(source, "each tap of a window would compute it again")
	}
}

// findOwner returns the region that can compute an elementwise operation or a view from its registers, or nil.
func (u *fusion) findOwner(n *ir.Node) *region {
	var latest *region
	for _, arg := range n.Args {
		if owner := u.values[arg].owner; owner != nil && (latest == nil || owner.order > latest.order) {
			latest = owner
		}
	}
	if latest == nil {
		if !n.IsSplitView() {
			return nil
		}
		return u.findSibling(u.computedIn(nil, n), n.Args[0].Elements().Typical(), func(r *region) bool {
			return u.splitsAtTiles(r, n)
		})
	}
	if len(latest.anchors) == 0 || u.repacks[n] && latest.isReduction() && slices.Equal(n.Dims, latest.dims) {
		return nil
	}
	sameThreads := n.Op != ir.OpView || latest.broadcastsRows(n) || u.splitsAtTiles(latest, n)
	if !sameThreads || !latest.canTake(u.computedIn(latest, n)) {
		return nil
	}
	return latest
}

// broadcastsRows reports whether a view hands each row's result back to the elements of that row, as softmax does with
// its maximum.
func (r *region) broadcastsRows(view *ir.Node) bool {
	anchor, from := r.anchors[0], view.Args[0].Dims
	if len(view.Valid) > 0 || !slices.Equal(view.Dims, r.dims) {
		return false
	}
	switch anchor.Op {
	case ir.OpAttention:
		return slices.Equal(from, ir.RowDims(r.dims)) && slices.Equal(view.Map, ir.Broadcasted(ir.Coords(r.dims), from))
	case ir.OpReduce:
		return !view.HasTables() && slices.Equal(from, anchor.Dims) &&
			slices.Equal(view.Map, anchor.Result(ir.Coords(r.dims)))
	}
	return false
}

// splitsAtTiles reports whether a view splits a value into just the parts that a region's workgroups hold. The region
// can then start the reduction that follows.
func (u *fusion) splitsAtTiles(r *region, view *ir.Node) bool {
	canReduce := r.isReduction() || r.isGEMM() && len(r.anchors) == 1
	return view.IsSplitView() && canReduce && r.partialReductions < maxPartialReductions &&
		slices.Equal(view.Args[0].Dims, r.dims) &&
		index.Const(u.analysis.WorkgroupExtent(r.anchors[0], view.Axes)) == view.LastDim()
}

func (u *fusion) addPartialReduction(r *region) {
	r.partialReductions++
	if r.isGEMM() {
		r.tile = new(u.analysis.GEMM(r.anchors[0]).Tile())
	}
}

func (u *fusion) placeReduction(n *ir.Node) {
	x := n.Args[0]
	owner := u.values[x].owner
	if owner != nil && x.IsSplitView() {
		u.own(owner, n)
		u.materialise(n, "each tile reduces its own part, and those remain to be combined")
		u.values[n] = u.valueIn(nil, n) // nothing may follow it in that region, even if there is only one part
		return
	}
	sameRows := func(r *region) bool {
		return r.isReduction() && len(r.anchors) < maxReductions && slices.Equal(r.dims, x.Dims) &&
			slices.Equal(r.anchors[0].Axes, n.Axes) && slices.Equal(r.anchors[0].Dims, n.Dims)
	}
	if owner != nil && sameRows(owner) {
		u.addAnchor(owner, n, x.Dims)
		return
	}
	if owner != nil {
		u.lightenHandOver(n, owner)
	}
	u.materialiseForeignArgs(nil, n)
	v := u.computedIn(nil, n)
	r := u.findSibling(v, x.Elements().Div(2).Typical(), sameRows)
	if r == nil {
		r = u.latestRegion(v, sameRows)
	}
	u.addAnchor(r, n, x.Dims)
}

func bytesOf(nodes ...*ir.Node) (bytes int) {
	for _, n := range nodes {
		bytes += n.Elements().Mul(n.Type.Bits()).Div(8).Typical()
	}
	return bytes
}

// mostHiddenConversions is how often the tiles of such a kernel may convert each weight. Beyond that, a pass that
// converts them all beforehand costs little beside the product.
const mostHiddenConversions = 32

func (u *fusion) placeGEMM(n *ir.Node) {
	u.materialiseForeignArgs(nil, n)
	problem := u.analysis.GEMM(n)
	for side, x := range n.Args[:n.Op.Arity()] {
		source := behindViews(x)
		if writer := u.writer[source]; writer != nil && source.Op != ir.OpMaterialise {
			// A view came first and gave its reason, but this is the real one.
			u.reasons[source] = whyNotFused(n, writer)
		}
		reads := problem.Access(side).Reads
		if side == tile.B && problem.ConvertsWeightsOnce() && reads <= mostHiddenConversions {
			reads = 1
		}
		if !u.isGoodPrologue(source, reads) {
			u.materialise(x, "as a prologue, every tile of a GEMM would compute it again")
		}
	}
	sibling := u.findSibling(u.computedIn(nil, n), 0, func(r *region) bool {
		return r.isGEMM() && len(r.anchors) < maxGEMMs && r.partialReductions == 0 && u.canShareA(r.anchors[0], n)
	})
	u.addAnchor(sibling, n, n.Dims)
}

// isGoodPrologue reports whether an operand is best computed in the GEMM, which does so each time that it reads an
// element.
func (u *fusion) isGoodPrologue(operand *ir.Node, reads int) bool {
	const (
		mostLoads = 3
		byteCost  = 2 // in instructions, of one more that is read from L2
	)
	v := u.valueIn(nil, operand)
	if len(v.loads) > mostLoads || v.cost > 4*memoryCost {
		return false
	}
	if u.outputs[operand] && v.cost > 0 && reads > 1 { // it reaches memory anyway
		return false
	}
	if from := operand.Args; operand.Op == ir.OpCast && len(v.loads) == 1 && v.loads[0].Type == from[0].Type {
		v.cost += byteCost * max(from[0].Type.Size()-operand.Type.Size(), 0)
	}
	// Dequantising in the GEMM saves bytes at every read.
	dequantises := v.cost <= memoryCost && bytesOf(v.loads...) < bytesOf(operand) &&
		slices.ContainsFunc(v.loads, func(x *ir.Node) bool {
			return x.Type.Size() == 1 && x.Elements() == operand.Elements()
		})
	// But TMA can only copy, and a GEMM without it takes longer from the second read on than a pass through memory.
	if dequantises && u.chip.TMA && !u.frugal && reads > 1 && reads*v.cost*operand.Elements().Typical() > launchCost {
		return false
	}
	return dequantises || reads*v.cost <= memoryCost+launchCost/operand.Elements().Typical()
}

// canShareA reports whether two contractions have the same A, and differ in nothing but the values of B.
func (u *fusion) canShareA(a, b *ir.Node) bool {
	return a.Args[0] == b.Args[0] && a.Args[1].Type == b.Args[1].Type && slices.Equal(a.Args[1].Dims, b.Args[1].Dims) &&
		len(a.Args) == len(b.Args) && a.Type == b.Type && slices.Equal(a.Dims, b.Dims) &&
		slices.Equal(a.Axes, b.Axes) && slices.Equal(u.analysis.ReducedAxes(a), u.analysis.ReducedAxes(b))
}

func behindViews(x *ir.Node) *ir.Node {
	for x.Op == ir.OpView {
		x = x.Args[0]
	}
	return x
}

// limitAttentionPrologues leaves Q, K and V no prologue but a conversion or a scale, since every workgroup repeats it.
func (u *fusion) limitAttentionPrologues(n *ir.Node, operands []*ir.Node) {
	const mostCost = 3
	u.materialiseForeignArgs(nil, n)
	for _, x := range operands {
		if u.valueIn(nil, behindViews(x)).cost > mostCost {
			u.materialise(x, "as a prologue, every tile of attention would compute it again")
		}
	}
}

// placeScores rematerialises a QK GEMM in each attention kernel that needs it.
func (u *fusion) placeScores(n *ir.Node) {
	u.limitAttentionPrologues(n, n.Args)
	v := u.computedIn(nil, n)
	v.fromScores = true
	u.values[n] = v
}

// placeAttention starts a region, except that dK and dV, which walk over the same scores, share one.
func (u *fusion) placeAttention(n *ir.Node) {
	var values []*ir.Node
	if n.Op != ir.OpScoreSum {
		values = n.Args[1:2]
	}
	u.limitAttentionPrologues(n, values)
	if n.AddsAtomically() {
		u.placeAtomicDQ(n)
		return
	}
	sibling := u.findSibling(u.computedIn(nil, n), 0, func(r *region) bool {
		if n.Op != ir.OpScoreMatMul || len(r.anchors) != 1 || r.anchors[0].Op != n.Op {
			return false
		}
		other := r.anchors[0]
		return attention.ShareScores(other, n) && slices.Equal(ir.RowDims(other.Dims), ir.RowDims(n.Dims)) &&
			sameMask(other, n)
	})
	u.addAnchor(sibling, n, n.Dims)
}

func sameMask(a, b *ir.Node) bool {
	_, one := ir.Mask(a.Args[0], 0)
	_, other := ir.Mask(b.Args[0], 0)
	if one == nil || other == nil {
		return one == other
	}
	return slices.Equal(one.Valid, other.Valid) && slices.Equal(one.Args[1:], other.Args[1:])
}

// placeStore gives the store of an output to the region that has its value in registers, if it can.
func (u *fusion) placeStore(store *ir.Node) {
	if u.storer[store] != nil {
		return
	}
	if r := u.storeInPassing(store); r != nil {
		u.addStore(r, store)
		return
	}
	x, tables := store.Args[0], store.Args[1:]
	r := cmp.Or(u.values[x].owner, u.writer[x])
	isPartialThere := x.Op == ir.OpMaterialise && x.Args[0].AddsAtomically()
	if r == nil || len(r.stores) >= maxStores || r.dims == nil || isPartialThere {
		u.materialiseForeignArgs(nil, store)
		r = u.findWriter(x)
	}
	if slices.ContainsFunc(tables, func(table *ir.Node) bool { return u.valueIn(nil, table).readyAfter >= r.order }) {
		u.materialiseForeignArgs(nil, store)
		r = u.newRegion(x.Dims)
	}
	if store.Buffer.Updated && store.HasTables() {
		r = u.regionForUpdate(r, store)
	}
	u.addStore(r, store)
}

func (u *fusion) addStore(r *region, store *ir.Node) {
	r.stores, u.storer[store] = append(r.stores, store), r
}
