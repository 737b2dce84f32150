package ops

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// The axes of the scores. For grouped-query attention the heads take two: the KV head, and which of the query heads
// that share it.
const (
	axisBatch = iota
	axisKVHead
	axisQueryHead
	axisQuery
	axisKey
)

// attentionLowering lowers what attention and its gradient share. Its formulas are over the scores.
type attentionLowering struct {
	formula
	op      *AttentionOp
	l       *lowering
	heads   int
	operand tensor.Type
	// flash says that the scores stay out of memory. Doubles and very large heads are spelt out in primitives instead.
	flash bool
}

func (l *lowering) attentionLowering(op *AttentionOp, operands ...*Tensor) *attentionLowering {
	dims, k, v := op.scoreDims(), op.K.Dims[1], op.V.Dims[1]
	kvHeads := k * v / num.GCD(k, v)
	if mask := op.BlockMask; mask != nil && mask.count() != index.Product(mask.shape()[max(len(mask.Dims)-2, 0):]) {
		kvHeads = dims[1].Int() // the mask may differ between heads, so a tile must hold only one
	}
	scoreDims := []index.Dim{dims[0], index.Const(kvHeads), dims[1].Div(kvHeads), dims[2], dims[3]}
	s := &attentionLowering{formula: formula{l.Func, l.floatType(operands...), scoreDims}, op: op, l: l,
		heads: dims[1].Int()}
	for _, t := range operands {
		if origin := l.origin(t); s.kind == tensor.F64 || origin.Size() > 2 || origin == tensor.F8E8M0 ||
			origin.Size() == 2 && cmp.Or(s.operand, origin) != origin {
			s.operand = s.kind
		} else if origin.Size() == 2 {
			s.operand = origin
		}
	}
	s.operand = cmp.Or(s.operand, tensor.BF16)
	s.flash = s.kind == tensor.F32 && max(op.Q.Dims[3], op.V.Dims[3]) <= ir.MaxHead
	return s
}

// head returns which of a tensor's heads serves a coordinate of the scores.
func (s *attentionLowering) head(at []index.Expr, heads index.Dim) index.Expr {
	return at[axisKVHead].Times(s.dims[axisQueryHead]).Add(at[axisQueryHead]).Div(s.heads / heads.Int())
}

// asRank4 reads a tensor with leading axes added or dropped to make B, H, Sq and Skv.
func (s *attentionLowering) asRank4(t *Tensor) *ir.Node {
	dims := slices.Concat(index.Dims(1, 1, 1), t.shape())
	return s.Reshape(s.l.read(t), dims[len(dims)-4:])
}

// broadcastToScores broadcasts such a value to the scores.
func (s *attentionLowering) broadcastToScores(x *ir.Node) *ir.Node {
	c := ir.Coords(s.dims)
	return s.View(x, s.dims,
		ir.Broadcasted([]index.Expr{c[axisBatch], s.head(c, x.Dims[1]), c[axisQuery], c[axisKey]}, x.Dims))
}

func (s *attentionLowering) in(t *Tensor) *ir.Node {
	return s.Cast(s.broadcastToScores(s.asRank4(t)), s.kind)
}

// lengths returns a batch's live queries and keys, for use in a view.
func (s *attentionLowering) lengths(view *ir.Node, batch index.Expr) (queries, keys index.Expr) {
	length := func(most index.Dim, given *Tensor, operands ...*Tensor) index.Expr {
		e := most
		if given != nil {
			e = s.l.length(view, given, batch, s.dims[axisBatch], most)
		}
		for _, t := range operands {
			if t.Ragged != nil {
				_, rows := s.l.raggedRows(view, t, batch)
				e = e.Min(rows)
			}
		}
		return e
	}
	givenQ, givenKV := s.op.GivenLengths()
	return length(s.dims[axisQuery], givenQ, s.op.Q), length(s.dims[axisKey], givenKV, s.op.K, s.op.V)
}

// tokens returns a tensor with one row for each query or key as an operand. Rows past a length are zero, whatever they
// hold.
func (s *attentionLowering) tokens(t, pages *Tensor, axis int) *ir.Node {
	dims := append(slices.Clone(s.dims), t.shape()[3])
	dims[axisQuery+axisKey-axis] = index.One
	if axis == axisKey {
		dims[axisQueryHead] = index.One
	}
	x := s.Cast(s.l.read(t), s.operand)
	return s.l.Gather(x, dims, func(view *ir.Node) []index.Expr {
		c := ir.Coords(dims)
		at := []index.Expr{c[axisBatch], s.head(c, t.shape()[1]), c[axis], c[len(dims)-1]}
		queries, keys := s.lengths(view, c[axisBatch])
		length := queries
		if axis == axisKey {
			length = keys
		}
		view.Valid = index.AtMost(c[axis].Plus(1), length)
		if pages != nil {
			entry := c[axisBatch].Times(index.Product(pages.shape()[1:])).Add(c[axis].Over(t.shape()[2]))
			at[0], at[2] = view.Lookup(s.l.table(pages), entry, index.Const(-1), t.shape()[0]),
				c[axis].Rem(t.shape()[2])
		}
		return at
	})
}

func (s *attentionLowering) multiplyQK(queries, keys *ir.Node) *ir.Node {
	if s.flash {
		return s.Scores(queries, keys)
	}
	return s.Contract(s.kind, queries, keys, []int{len(s.dims)}, s.dims)
}

func (s *attentionLowering) multiplyPV(weights, values *ir.Node, axes []int, dims []index.Dim) *ir.Node {
	if s.flash {
		return s.ScoreMatMul(weights, values, axes, dims)
	}
	return s.Contract(s.kind, s.Reshape(s.Cast(weights, values.Type), append(slices.Clone(s.dims), index.One)), values,
		axes,
		dims)
}

// scaled multiplies a value of any dims by the scale.
func (s *attentionLowering) scaled(x *ir.Node) *ir.Node {
	if s.op.Scale != nil {
		return s.mul(x, s.Broadcast(s.Cast(s.Reshape(s.l.read(s.op.Scale), index.Dims(1)), s.kind), x.Dims))
	}
	return s.mul(x, s.Const(s.kind, x.Dims, or(s.op.ScaleValue, 1/math.Sqrt(float64(s.op.Q.Dims[3])))))
}

// logits returns the scores before the masks.
func (s *attentionLowering) logits(q, k *ir.Node) *ir.Node {
	x := s.multiplyQK(q, k)
	for _, t := range []*Tensor{s.op.DescaleQ, s.op.DescaleK} {
		if t != nil {
			x = s.mul(x, s.in(t))
		}
	}
	x = s.scaled(x)
	if s.op.Bias != nil {
		x = s.add(x, s.in(s.op.Bias))
	}
	if !s.op.ALiBi {
		return x
	}
	// The first power of two heads have the slopes 2^(-8h/n) for h from 1, and the rest take those halfway between.
	c, each, n := ir.Coords(s.dims), formula{s.Func, s.kind, index.Dims(1, s.heads, 1, 1)}, 1<<num.Log2(s.heads)
	h := ir.Coords(each.dims)[1]
	halves := s.Cast(s.Index(each.dims, h.Mod(n).Mul(2).Plus(2).Sub(h.Div(n))), s.kind)
	distance := s.Cast(s.Index(s.dims, c[axisKey].Sub(c[axisQuery])), s.kind)
	return s.add(x, s.mul(s.broadcastToScores(s.Apply(ir.OpExp2, each.scale(halves, -4/float64(n)))), distance))
}

// masked returns x with a value wherever a query does not see a key.
func (s *attentionLowering) masked(x *ir.Node, value float64) *ir.Node {
	op, blocks := s.op, s.blockMask()
	var table *ir.Node
	if blocks != nil {
		table = s.Table(blocks)
	}
	view := s.l.Gather(x, s.dims, func(view *ir.Node) []index.Expr {
		c := ir.Coords(s.dims)
		i, j := c[axisQuery], c[axisKey]
		queries, keys := s.lengths(view, c[axisBatch])
		view.Valid = index.AtMost(i.Plus(1), queries).And(index.AtMost(j.Plus(1), keys))
		diagonal, right, reach := i, op.Reach(), s.dims[axisQuery].Most()+s.dims[axisKey].Most()
		if op.Diagonal == BottomRight || op.CausalBottomRight {
			diagonal = i.Add(keys).Sub(queries)
		}
		if right >= 0 {
			view.Valid = view.Valid.And(index.AtMost(j, diagonal.Plus(min(right, reach))))
		}
		if left := *cmp.Or(op.Left, new(-1)); left > 0 {
			view.Valid = view.Valid.And(index.AtMost(diagonal.Plus(1-min(left, reach)), j))
		}
		if blocks != nil {
			at := ir.Broadcasted([]index.Expr{
				c[axisBatch], s.head(c, blocks.Dims[1]), i.Div(maskBlock), j.Div(maskBlock),
			}, blocks.Dims)
			bit := view.Lookup(table, index.Flatten(at, blocks.Dims), index.Zero, index.One)
			view.Valid = view.Valid.And(index.Below(bit.Plus(-1), 1))
		}
		return c
	})
	view.Value = value
	return view
}

// blockMask returns the block mask with an element for each bit, or nil.
func (s *attentionLowering) blockMask() *ir.Node {
	if s.op.BlockMask == nil {
		return nil
	}
	bytes := s.Cast(s.asRank4(s.op.BlockMask), tensor.I32)
	dims := append(slices.Clone(bytes.Dims[:3]), s.dims[axisKey].CeilDiv(maskBlock))
	at, block := ir.Coords(dims), ir.Coords(dims)[3]
	at[3] = block.Div(8)
	shifted := s.Apply(ir.OpShr, s.View(bytes, dims, ir.Broadcasted(at, bytes.Dims)), s.Index(dims, block.Mod(8)))
	return s.Apply(ir.OpBitAnd, shifted, s.Const(tensor.I32, dims, 1))
}

// mix is a bijection of 32-bit words in which each bit of the result depends on all of the argument's. Its constants
// are from Chris Wellons's hash-prospector.
func mix(f formula, x *ir.Node) *ir.Node {
	xorShift := func(x *ir.Node, by float64) *ir.Node {
		return f.Apply(ir.OpBitXor, x, f.Apply(ir.OpShr, x, f.num(by)))
	}
	return xorShift(f.scale(xorShift(f.scale(xorShift(x, 16), 0x21f0aaad), 15), 0x735a2d97), 15)
}

// dropoutMask returns 1 where dropout keeps a weight, and else 0, or nil without dropout.
func (s *attentionLowering) dropoutMask() *ir.Node {
	p := or(s.op.Dropout, 0)
	if s.op.DropoutMask != nil {
		return s.in(s.op.DropoutMask)
	} else if p == 0 {
		return nil
	}
	// Each row has two keys of its own, from the seed, the offset and its coordinates.
	row := formula{s.Func, tensor.I32, append(slices.Clone(s.op.Q.shape()[:3]), index.One)}
	each := formula{s.Func, tensor.I32, s.dims}
	var words []*ir.Node
	for _, t := range []*Tensor{s.op.Seed, s.op.Offset} {
		one := formula{s.Func, tensor.F64, index.Dims(1)}
		v := one.num(0)
		if t != nil {
			v = s.Cast(s.Reshape(s.l.read(t), one.dims), one.kind)
		}
		high := s.Apply(ir.OpFloor, one.scale(v, 0x1p-32))
		for _, word := range []*ir.Node{one.sub(one.sub(v, one.scale(high, 0x1p32)), one.num(0x1p31)), high} {
			words = append(words, s.Broadcast(s.Cast(word, tensor.I32), row.dims))
		}
	}
	for _, e := range ir.Coords(row.dims)[:3] {
		words = append(words, s.Index(row.dims, e))
	}
	keys := []*ir.Node{row.num(1), row.num(2)}
	for i := range keys {
		for _, word := range words {
			keys[i] = mix(row, row.add(keys[i], word))
		}
		keys[i] = s.broadcastToScores(s.Apply(ir.OpMaterialise, keys[i]))
	}
	random := mix(each,
		s.Apply(ir.OpBitXor, mix(each, each.add(keys[0], s.Index(s.dims, ir.Coords(s.dims)[axisKey]))), keys[1]))
	const wordBits, uniformBits = 32, 24
	uniform := s.Apply(ir.OpShr, random, each.num(wordBits-uniformBits))
	return s.Cast(s.Apply(ir.OpLe, each.num(math.Ceil(p*(1<<uniformBits))), uniform), s.kind)
}

// scaleForDropout multiplies a value of any dims by the factor that makes up for dropout.
func (s *attentionLowering) scaleForDropout(x *ir.Node, inverse *Tensor) *ir.Node {
	scalar := func(t *Tensor) *ir.Node {
		return s.Broadcast(s.Cast(s.Reshape(s.l.read(t), index.Dims(1)), s.kind), x.Dims)
	}
	switch p := or(s.op.Dropout, 0); {
	case p == 0 && s.op.DropoutMask == nil:
		return x
	case s.op.DropoutScale != nil:
		return s.mul(x, scalar(s.op.DropoutScale))
	case inverse != nil:
		return s.div(x, scalar(inverse))
	default:
		return s.mul(x, s.Const(s.kind, x.Dims, 1/(1-p)))
	}
}
