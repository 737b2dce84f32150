package ops

import (
	"cmp"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/tensor/index"
)

// tensorAxis is one axis of a tensor with fixed dims.
type tensorAxis struct {
	tensor *Tensor
	axis   int
}

func (a tensorAxis) length() int { return a.tensor.Dims[a.axis] }

// axisClasses says which axes of a graph change together when its shapes are overridden. It need not be complete: where
// a tie is missing, shape inference refuses to let the class vary.
type axisClasses struct {
	parent  map[tensorAxis]tensorAxis // a union-find forest
	fixed   map[tensorAxis]bool       // the classes that must not vary, whatever inference says
	derived []derivedAxis             // each after those that its source needs
}

// derivedAxis is one whose length follows from another tensor's dims.
type derivedAxis struct {
	target tensorAxis
	source *Tensor
	length func(source []index.Dim) (index.Dim, error)
}

func classifyAxes(g *Graph) *axisClasses {
	c := &axisClasses{parent: map[tensorAxis]tensorAxis{}, fixed: map[tensorAxis]bool{}}
	for _, n := range g.Nodes {
		c.addNode(n)
	}
	for _, n := range slices.Backward(g.Nodes) {
		c.addGradientOfImage(n)
	}
	for _, t := range g.Tensors {
		if t.Ragged != nil {
			c.oneMoreThanBatch(t, t.Ragged)
		}
	}
	for _, n := range g.Nodes {
		// A custom operation's Go code may compute with its dims as plain numbers.
		if _, isCustom := n.Op.(*CustomOp); isCustom {
			c.fix(slices.Concat(n.Inputs(), n.Outputs()))
		}
	}
	return c
}

func (c *axisClasses) fix(tensors []*Tensor) {
	for _, t := range tensors {
		for axis := range t.Dims {
			c.fixed[c.find(tensorAxis{t, axis})] = true
		}
	}
}

// find returns the axis that stands for the class of one.
func (c *axisClasses) find(a tensorAxis) tensorAxis {
	parent, hasParent := c.parent[a]
	if !hasParent {
		return a
	}
	c.parent[a] = c.find(parent)
	return c.parent[a]
}

// tie joins an axis of x with one of y, if both exist and have the same length above 1. A negative axis counts from the
// last.
func (c *axisClasses) tie(x *Tensor, axisX int, y *Tensor, axisY int) {
	a, hasA := axisOf(x, axisX)
	b, hasB := axisOf(y, axisY)
	if hasA && hasB && a.length() == b.length() && a.length() > 1 && c.find(a) != c.find(b) {
		c.parent[c.find(b)] = c.find(a)
	}
}

func axisOf(t *Tensor, axis int) (a tensorAxis, exists bool) {
	if t == nil {
		return a, false
	}
	if axis < 0 {
		axis += len(t.Dims)
	}
	return tensorAxis{t, axis}, axis >= 0 && axis < len(t.Dims)
}

// tieEach joins an axis of x with the same axis of some others.
func (c *axisClasses) tieEach(axis int, x *Tensor, others ...*Tensor) {
	for _, t := range others {
		c.tie(x, axis, t, axis)
	}
}

// tieBroadcast joins the axes that meet when some tensors are aligned at their last.
func (c *axisClasses) tieBroadcast(tensors ...*Tensor) {
	for i, t := range tensors {
		for axis := 0; t != nil && axis < len(t.Dims); axis++ {
			c.tieEach(-1-axis, t, tensors[i+1:]...)
		}
	}
}

func (c *axisClasses) addNode(n *Node) {
	all := slices.Concat(n.Inputs(), n.Outputs())
	switch op := n.Op.(type) {
	case *MatMulOp:
		for axis := range len(op.C.Dims) - 2 {
			c.tieEach(-3-axis, op.C, op.A, op.B)
		}
		c.tieEach(-2, op.C, op.A)
		c.tieEach(-1, op.C, op.B)
		c.tie(op.A, -1, op.B, -2)
	case *GroupedMatMulOp:
		c.tieEach(1, op.Output, op.Token)
		c.tieList(op.Output, 1, op.TokenIndex, op.TokenKs)
	case *GroupedMatMulBackwardOp:
		c.tieEach(1, op.DOutput, op.Token)
	case *ConvOp:
		c.window(op.X, op.Y, op.filtering(op.W))
	case *ConvFilterGradOp:
		c.window(op.X, op.DY, op.filtering(op.DW))
	case *ResampleOp:
		c.window(op.X, op.Y, op.pooling)
		c.tieBroadcast(op.Y, op.Index)
	case *ConvDataGradOp, *ResampleBackwardOp:
	case *AttentionOp:
		c.addAttention(op)
	case *AttentionBackwardOp:
		c.addAttention(op.Forward())
		pairs := [][]*Tensor{{op.Q, op.DQ}, {op.K, op.DK}, {op.V, op.DV}, {op.O, op.DO}, {op.Bias, op.DBias}}
		for _, pair := range pairs {
			c.tieBroadcast(pair...)
		}
	case *BatchNormOp, *BatchNormBackwardOp, *BatchNormInferenceOp, *BatchNormVarianceOp:
		const channels = 1
		image := all[0]
		for _, t := range all {
			if len(t.Dims) == len(image.Dims) {
				c.tieBroadcast(image, t)
			} else {
				c.tieList(image, channels, t)
			}
		}
	case *GdnOp:
		c.addSequences(op.sequences(), op.O, op.Q, op.K, op.V, op.Gate, op.Beta)
	case *KdaOp:
		c.addSequences(op.sequences(), op.O, op.Q, op.K, op.V, op.Gate, op.Beta)
	case *CausalConvOp:
		c.addSequences(op.sequences(), op.Y, op.X)
	case *PagedCacheStoreOp:
		c.tieEach(0, op.X, op.Slots)
		c.tie(op.X, 2, op.Slots, 1)
	case *IndexSelectOp:
		for axis := range op.Axis {
			c.tieEach(axis, op.Y, op.X)
		}
		for axis := range op.Indices.Dims {
			c.tie(op.Y, op.Axis+axis, op.Indices, axis)
		}
	case *TransposeOp:
		for axis, from := range op.Axes {
			c.tie(op.Y, axis, op.X, from)
		}
	default:
		c.tieBroadcast(all...)
	}
}

// addSequences ties the tokens of a recurrent layer's tensors, and the number of its sequences.
func (c *axisClasses) addSequences(s sequences, result *Tensor, inputs ...*Tensor) {
	c.tieEach(0, result, inputs...)
	c.tieEach(0, s.initial, s.final)
	if each := cmp.Or(s.rows, s.initial); each != nil {
		c.oneMoreThanBatch(each, s.offsets)
	}
}

// addGradientOfImage takes the nodes whose input follows from their output.
func (c *axisClasses) addGradientOfImage(n *Node) {
	switch op := n.Op.(type) {
	case *ConvDataGradOp:
		c.window(op.DX, op.DY, op.filtering(op.W))
	case *ResampleBackwardOp:
		c.window(op.DX, op.DY, op.pooling)
		c.tieBroadcast(op.DY, op.Index)
	}
}

// tieList joins an axis of x with the one long axis of some lists, whatever their ranks.
func (c *axisClasses) tieList(x *Tensor, axis int, lists ...*Tensor) {
	for _, list := range lists {
		if list != nil {
			c.tie(x, axis, list, longestAxis(list))
		}
	}
}

func longestAxis(t *Tensor) int { return slices.Index(t.Dims, slices.Max(t.Dims)) }

// geometry returns the dims of what a sliding window makes of an image.
type geometry func(image []index.Dim) ([]index.Dim, error)

func (p *ConvParams) filtering(filters *Tensor) geometry {
	return func(image []index.Dim) ([]index.Dim, error) { return p.outputDims(image, filters.shape()) }
}

func (p *ResampleParams) pooling(image []index.Dim) ([]index.Dim, error) {
	return p.outputDims(image, nil)
}

// window ties the batch of an image to that of its result, whose sides follow from the image's.
func (c *axisClasses) window(image, result *Tensor, outputDims geometry) {
	c.tieEach(0, image, result)
	for _, axis := range num.Range(2, len(image.Dims)) {
		c.derive(tensorAxis{result, axis}, image, func(source []index.Dim) (index.Dim, error) {
			dims, err := outputDims(source)
			if err != nil {
				return index.Zero, err
			}
			return dims[axis], nil
		})
	}
}

func (c *axisClasses) derive(target tensorAxis, source *Tensor, length func([]index.Dim) (index.Dim, error)) {
	if target.length() > 1 {
		c.derived = append(c.derived, derivedAxis{target, source, length})
	}
}

// oneMoreThanBatch takes a list of offsets or running sums, with an entry for each batch of x and one for the end.
func (c *axisClasses) oneMoreThanBatch(x, list *Tensor) {
	if list != nil && len(list.Dims) > 0 {
		c.derive(tensorAxis{list, longestAxis(list)}, x, func(source []index.Dim) (index.Dim, error) {
			return source[0].Plus(1), nil
		})
	}
}

func (c *axisClasses) addAttention(a *AttentionOp) {
	const batch, rows, columns = -4, -2, -1
	scores := []*Tensor{a.Bias, a.DropoutMask, a.Kept}
	perQuery := slices.Concat(scores, []*Tensor{a.O, a.Stats, a.Max, a.SumExp})
	c.tieEach(batch, a.Q, perQuery...)
	c.tieEach(batch, a.Q, a.BlockMask, a.DescaleQ, a.DescaleK, a.DescaleV, a.DescaleS, a.ScaleS, a.ScaleO)
	c.tieEach(rows, a.Q, perQuery...)
	c.tieEach(0, a.Q, a.PagesK, a.PagesV)
	c.tieList(a.Q, batch, a.LengthsQ, a.LengthsKV)
	c.oneMoreThanBatch(a.Q, a.CumulativeQ)
	c.oneMoreThanBatch(a.Q, a.CumulativeKV)
	if a.PagesK != nil || a.PagesV != nil {
		c.tieBroadcast(a.PagesK, a.PagesV)
		return
	}
	c.tieEach(batch, a.Q, a.K, a.V)
	c.tieEach(rows, a.K, a.V)
	for _, t := range scores {
		c.tie(a.K, rows, t, columns)
	}
	blocks := func(axis int, source *Tensor, block int) {
		if target, exists := axisOf(a.BlockMask, axis); exists {
			c.derive(target, source, func(dims []index.Dim) (index.Dim, error) { return dims[2].CeilDiv(block), nil })
		}
	}
	blocks(rows, a.Q, maskBlock)
	blocks(columns, a.K, 8*maskBlock) // a bit for each block
}
