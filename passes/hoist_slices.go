package passes

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// hoistSlices moves slices before the products and reductions whose results they cut. A transformer that reads only
// its class token, or the logits of a prompt's last token, then computes only that row after its last attention.
func hoistSlices(m *ir.Module, chip *target.Chip) {
	needed := neededParts(m.Funcs[0])
	savesWork := func(n *ir.Node) bool { return n.Op.IsAnchor() && !slices.Equal(needed[n].dims(), n.Dims) }
	if !slices.ContainsFunc(m.Funcs[0].Nodes, savesWork) {
		return
	}
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		if n.Op == ir.OpView && canSlice(old) {
			n.Dims = needed[old].dims()
			n.Map, n.Valid = old.Follow(needed[old].coordinates())
			n.Map = needed[old.Args[0]].locate(n.Map, n.Dims)
			return f.Add(n)
		}
		if canSlice(old) {
			for i, arg := range old.Args {
				if read := operandPart(old, arg, needed[old]); !slices.Equal(read, needed[arg]) {
					at := needed[arg].locate(read.coordinates(), read.dims())
					n.Args[i] = f.Add(&ir.Node{
						Op: ir.OpView, Type: arg.Type, Dims: read.dims(), Args: []*ir.Node{n.Args[i]}, Map: at,
					})
				}
			}
			n.Dims = needed[old].dims()
		}
		return f.Add(n)
	})
	simplify(m, chip)
}

// axisPart is some positions along an axis.
type axisPart struct {
	count index.Dim
	// position is a function of the part's counter.
	position index.Expr
}

func counter(count index.Dim) index.Expr { return index.Var("counter", count) }

func wholeAxis(length index.Dim) axisPart { return axisPart{length, counter(length)} }

func (p axisPart) isWhole() bool { return p == wholeAxis(p.count) }

// valuePart is a part of a value, with all the combinations of some positions along each axis.
type valuePart []axisPart

func wholeValue(dims []index.Dim) valuePart {
	p := make(valuePart, len(dims))
	for axis, length := range dims {
		p[axis] = wholeAxis(length)
	}
	return p
}

func (p valuePart) dims() []index.Dim {
	dims := make([]index.Dim, len(p))
	for axis, along := range p {
		dims[axis] = along.count
	}
	return dims
}

// coordinates returns where the part's elements lie in the whole value.
func (p valuePart) coordinates() []index.Expr {
	at := ir.Coords(p.dims())
	for axis, along := range p {
		at[axis] = along.position.Subst(map[index.Expr]index.Expr{counter(along.count): at[axis]})
	}
	return at
}

// locate turns coordinates in the whole value, over some dims, into coordinates in a part that was made to hold them.
func (p valuePart) locate(at []index.Expr, dims []index.Dim) []index.Expr {
	at = slices.Clone(at)
	for axis, along := range p {
		if along.isWhole() {
			continue
		}
		used := variablesOf(at[axis], dims)
		at[axis] = index.Zero
		if len(used) > 0 {
			at[axis] = ir.Coords(dims)[used[0]]
		}
	}
	return at
}

// variablesOf returns the axes whose coordinates an expression uses.
func variablesOf(e index.Expr, dims []index.Dim) (axes []int) {
	for axis, v := range ir.Coords(dims) {
		if dims[axis] != index.One && e.Uses(v) {
			axes = append(axes, axis)
		}
	}
	return axes
}

// neededParts returns what has to be computed of each node. An axis stays whole unless all users cut it alike.
func neededParts(f *ir.Func) map[*ir.Node]valuePart {
	needed := map[*ir.Node]valuePart{}
	for _, n := range slices.Backward(f.Nodes) {
		if needed[n] == nil || !canSlice(n) {
			needed[n] = wholeValue(n.Dims)
		}
		for _, arg := range n.Args {
			read := operandPart(n, arg, needed[n])
			for axis, earlier := range needed[arg] {
				if read[axis] != earlier {
					read[axis] = wholeAxis(arg.Dims[axis])
				}
			}
			needed[arg] = read
		}
	}
	return needed
}

func canSlice(n *ir.Node) bool {
	switch n.Op {
	case ir.OpView:
		return !n.HasTables() && !n.IsSplitView()
	case ir.OpReduce, ir.OpContract: // unless it reshapes its result
		return slices.Equal(index.Squeezed(num.Pick(n.Loops(), n.Kept())), index.Squeezed(n.Dims))
	}
	return n.Op.IsElementwise() && !n.IsConcat()
}

// operandPart returns what a node reads of an argument, for a part of its own value.
func operandPart(n, arg *ir.Node, own valuePart) valuePart {
	switch {
	case !canSlice(n):
		return wholeValue(arg.Dims)
	case n.Op == ir.OpView:
		return viewedPart(n, own)
	case n.Op.IsElementwise():
		return slices.Clone(own)
	}
	read, loops, next := wholeValue(arg.Dims), n.Loops(), 0
	for _, axis := range n.Kept() {
		if loops[axis] == index.One {
			continue
		}
		for n.Dims[next] == index.One {
			next++
		}
		if arg.Dims[axis] != index.One {
			read[axis] = own[next]
		}
		next++
	}
	return read
}

// viewedPart cuts the axes of a view's argument along which one coordinate of the view picks few of the positions.
func viewedPart(view *ir.Node, own valuePart) valuePart {
	const leastShrinkage = 2
	source, dims := view.Args[0], own.dims()
	read := wholeValue(source.Dims)
	at, valid := view.Follow(own.coordinates())
	if len(valid) > 0 {
		return read
	}
	for axis, e := range at {
		picked, used := axisPart{index.One, e}, variablesOf(e, dims)
		if len(used) == 1 {
			count := dims[used[0]]
			picked = axisPart{count, e.Subst(map[index.Expr]index.Expr{ir.Coords(dims)[used[0]]: counter(count)})}
		}
		if len(used) <= 1 && picked.count.Typical()*leastShrinkage <= source.Dims[axis].Typical() {
			read[axis] = picked
		}
	}
	return read
}
