package passes

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// One schedule cannot serve a GEMM of one row and of 4,096. So a function that depends on run-time sizes becomes a few
// variants, of which the host launches one. Each is scheduled for other typical sizes, and splits its sums as those
// need. All are right at every size, so it is only a matter of speed where one hands over to the next.
//
// The exception is a function whose buffers may outgrow 32-bit offsets. Its variants assume narrower ranges, and one
// more, with the whole ranges, takes the sizes beyond those.

// These place the variants' typical sizes within the ranges, on a logarithmic scale from 0 to 1.
var (
	matrixPoints    = []float64{0.25, 0.6, 0.9}
	reductionPoints = []float64{0.35, 0.8}
	singlePoint     = []float64{0.75}
)

const (
	mostVariants = 5
	// leastWorkRatio is by how much the work must grow from one variant's typical sizes to the next's.
	leastWorkRatio = 3
	// narrowBytes is the most that a buffer may span, so that every kind of load can take 32-bit offsets.
	narrowBytes = 1 << 30
)

// isLeftToVariants reports whether it depends on the sizes how an anchor is best split, and f is not yet a variant.
func isLeftToVariants(f *ir.Func, anchor *ir.Node) bool {
	return !f.IsVariant && !index.AllConst(slices.Concat(anchor.Args[0].Dims, anchor.Dims)...)
}

func makeVariants(m *ir.Module, chip *target.Chip) {
	var funcs []*ir.Func
	plans := map[string][]variant{} // of equal functions, as the layers of a model are
	for _, f := range m.Funcs {
		if len(f.Symbols()) == 0 {
			funcs = append(funcs, f)
			continue
		}
		signature, _ := f.Signature()
		if plans[signature] == nil {
			plans[signature] = planVariants(f, m.Typical, chip)
		}
		for _, v := range plans[signature] {
			funcs = append(funcs, v.build(m, f, chip)...)
		}
	}
	m.Funcs = funcs
}

// variant says what one schedule assumes of the symbols, and where it runs.
type variant struct {
	symbols map[index.Dim]index.Dim
	when    index.Guard
	// work measures the function's size, and stays below workLimit unless that is 0.
	work      index.Dim
	workLimit int
}

// workOf returns the size of a function's largest loop nest, and the points at which it deserves variants.
func workOf(f *ir.Func) (work index.Dim, points []float64) {
	for _, n := range f.Nodes {
		switch {
		case n.IsSplitView(): // which has pinned the schedule
			return index.One, singlePoint
		case work != index.Dim{}:
		case n.Op == ir.OpContract:
			work, points = index.Product(n.Loops()), matrixPoints
		case n.Op.ConsumesScores():
			work, points = n.Args[0].Elements(), matrixPoints
		case n.Op == ir.OpReduce:
			work, points = n.Args[0].Elements(), reductionPoints
		}
	}
	if points == nil {
		return index.One, singlePoint
	}
	return work, points
}

func planVariants(f *ir.Func, typical map[string][]int, chip *target.Chip) (variants []variant) {
	work, points := workOf(f)
	limits, excess := narrowRanges(f)
	variants = variantsByCost(f, work, limits, typical, chip)
	if variants == nil {
		variants = variantsAtPoints(work, typicalSizes(f.Symbols(), limits, points, typical))
	}
	least := 0
	for i := range variants {
		v := &variants[i]
		v.when = index.AtMost(index.Const(least), work).And(index.AtMost(excess, index.Zero))
		if v.workLimit > 0 {
			v.when = v.when.And(index.Below(work, v.workLimit))
		}
		least = v.workLimit
	}
	if excess != index.Zero {
		whole := map[index.Dim]index.Dim{}
		for s := range limits {
			whole[s] = index.Symbol(s.Name(), s.Least(), s.Most(), unaligned(s.Most()))
		}
		variants = append(variants, variant{symbols: whole, when: index.AtMost(index.One, excess)})
	}
	return variants
}

// variantsAtPoints has one for each choice of typical sizes that differs enough from the one before.
func variantsAtPoints(work index.Dim, choices []map[index.Dim]index.Dim) (variants []variant) {
	workAt := func(symbols map[index.Dim]index.Dim) float64 { return float64(work.Resize(symbols).Typical()) }
	slices.SortStableFunc(choices, func(a, b map[index.Dim]index.Dim) int { return cmp.Compare(workAt(a), workAt(b)) })
	for _, symbols := range choices {
		if len(variants) > 0 {
			previous := &variants[len(variants)-1]
			if workAt(symbols) < leastWorkRatio*workAt(previous.symbols) {
				continue
			}
			previous.workLimit = int(math.Sqrt(workAt(previous.symbols) * workAt(symbols)))
		}
		variants = append(variants, variant{symbols: symbols, work: work})
	}
	return variants
}

// narrowRanges halves the widest range until no buffer exceeds narrowBytes. It returns each symbol's greatest value
// then, and by how much the sizes exceed those.
func narrowRanges(f *ir.Func) (limits map[index.Dim]int, excess index.Dim) {
	symbols, narrowed := f.Symbols(), map[index.Dim]index.Dim{}
	limits = map[index.Dim]int{}
	for _, s := range symbols {
		limits[s] = s.Most()
	}
	isWide := func(n *ir.Node) bool {
		return n.Buffer != nil && !n.Buffer.Size().IsConst() && n.Buffer.Size().Resize(narrowed).Most() > narrowBytes
	}
	room := func(s index.Dim) int { return limits[s] / max(s.Least(), 1) }
	for slices.ContainsFunc(f.Nodes, isWide) {
		const leastRoom = 4
		s := slices.MaxFunc(symbols, func(a, b index.Dim) int { return room(a) - room(b) })
		if room(s) < leastRoom {
			break
		}
		limits[s] /= 2
		narrowed[s] = index.Symbol(s.Name(), s.Least(), limits[s], s.Typical())
	}
	excess = index.Zero
	for _, s := range symbols {
		excess = excess.Max(s.Plus(-limits[s]))
	}
	return limits, excess
}

// typicalSizes returns some choices of the symbols' typical values: those that the graph gives, and otherwise those at
// some points of the ranges.
func typicalSizes(
	symbols []index.Dim, limits map[index.Dim]int, points []float64, given map[string][]int,
) (choices []map[index.Dim]index.Dim) {
	count := 1
	for _, s := range symbols {
		if len(given[s.Name()]) == 0 {
			count = max(count, len(points))
		} else if len(points) > 1 {
			count = max(count, min(len(given[s.Name()]), mostVariants))
		}
	}
	for i := range count {
		// Where a list has another length than the count, the largest ends meet.
		pick := func(length int) int { return length - 1 - (count-1-i)*(length-1)/max(count-1, 1) }
		choice := map[index.Dim]index.Dim{}
		for _, s := range symbols {
			least := float64(max(s.Least(), 1))
			value := unaligned(int(least * math.Pow(float64(limits[s])/least, points[pick(len(points))])))
			if points[pick(len(points))] == 0 { // or several symbols together would never be few enough for a GEMV
				value = int(least)
			}
			if values := slices.Sorted(slices.Values(given[s.Name()])); len(values) > 0 {
				value = unaligned(values[pick(len(values))])
			}
			choice[s] = index.Symbol(s.Name(), s.Least(), limits[s], value)
		}
		choices = append(choices, choice)
	}
	return choices
}

// unaligned returns an odd size above 1, near a given one. Heuristics then take no stride for aligned or for absent
// that is not so at every size.
func unaligned(size int) int {
	const least = 3
	return max(size-1+size%2, least)
}

// build returns the variant's functions: one, or more if it splits a sum. It adds their temporaries to the module.
func (v variant) build(m *ir.Module, f *ir.Func, chip *target.Chip) []*ir.Func {
	own := f.Resized(v.symbols)
	own.IsVariant = true
	part, nodes := &ir.Module{Funcs: []*ir.Func{own}}, slices.Clone(own.Nodes)
	isPinned := func(n *ir.Node) bool { return n.IsSplitView() || n.Tile != nil || n.AddsAtomically() }
	if !slices.ContainsFunc(nodes, isPinned) && !f.IsFrugal() {
		chunkSoftmax(part, chip)
		splitK(part, chip)
		splitKV(part, chip)
	}
	if len(own.Nodes) == len(nodes) {
		own.Nodes = nodes // the passes have only copied them
	} else {
		simplify(part, chip)
		fuse(part, chip)
	}
	for _, n := range nodes { // which fusing again has forgotten
		if n.Op == ir.OpStore {
			n.Buffer.Holds, n.Buffer.Exclusive = n.Buffer.Original.Holds, n.Buffer.Original.Exclusive
		}
	}
	for _, b := range part.Buffers {
		b.Holds, b.When, b.Limit = nil, v.when, v.limit(b)
		m.Buffers = append(m.Buffers, b)
	}
	for _, each := range part.Funcs {
		each.IsVariant, each.When = true, v.when
	}
	return part.Funcs
}

// limit returns the most bytes that a temporary has where the variant runs, if the bound on its work shows that, or 0.
func (v variant) limit(b *ir.Buffer) int {
	if v.workLimit == 0 {
		return 0
	}
	work, perElement := v.work.Resize(v.symbols), b.Type.Size()
	varying := slices.DeleteFunc(slices.Clone(b.Dims), index.Expr.IsConst)
	for _, d := range b.Dims {
		if length, isConst := d.Constant(); isConst {
			perElement *= length
		}
	}
	rest, divides := work.Divided(index.Product(varying))
	if !divides || rest.Least() < 1 {
		return 0
	}
	return max(v.workLimit/rest.Least(), 1) * perElement
}
