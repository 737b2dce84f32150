// Package interpret computes a graph on the CPU, by lowering it and walking over the tensor IR.
//
// The optimiser folds constants with it. It shares no code with package verify, which can therefore check the result.
package interpret

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Takes reports whether [Run] can compute an operation. Attention and the delta rules have kernels of their own, but
// no interpreter, and a dim may have no value yet.
func Takes(op ops.Operation) bool {
	switch op.(type) {
	case *ops.AttentionOp, *ops.AttentionBackwardOp, *ops.GdnOp, *ops.KdaOp, *ops.GroupedMatMulOp, *ops.AddDimOp:
		return false
	}
	return true
}

// Run returns the outputs of a graph whose inputs are all constants, by key. Every node's result is rounded to its
// type.
func Run(g *ops.Graph) (map[string]*tensor.Array, error) {
	m, err := g.Lower()
	if err != nil {
		return nil, err
	}
	values, memory := map[*ir.Node]*tensor.Array{}, map[*ir.Buffer][]byte{}
	for _, n := range m.Funcs[0].Nodes {
		args := make([]*tensor.Array, len(n.Args))
		for i, a := range n.Args {
			args[i] = values[a]
		}
		switch {
		case n.Op == ir.OpStore:
			if memory[n.Buffer] == nil {
				memory[n.Buffer] = make([]byte, n.Buffer.Bytes())
			}
			store(n, args, memory[n.Buffer])
		case n.Op == ir.OpLoad && memory[n.Buffer] != nil: // of a tensor that has been updated
			values[n] = n.Buffer.Desc().Gather(memory[n.Buffer])
		default:
			values[n], err = evaluate(n, args)
		}
		if err != nil {
			return nil, err
		}
	}
	outputs := map[string]*tensor.Array{}
	for _, b := range m.Buffers {
		if b.Role == ir.Output {
			outputs[b.Name] = b.Desc().Gather(memory[b])
		} else if b.Check != nil && b.Desc().Gather(memory[b]).Integer(0) != math.MinInt64 {
			return nil, fmt.Errorf("%w: %w", ops.ErrInvalid,
				tensor.IndexError(b.Desc().Gather(memory[b]).Integer(0), b.Check.Length.Int()))
		}
	}
	return outputs, nil
}

func evaluate(n *ir.Node, args []*tensor.Array) (*tensor.Array, error) {
	if n.Op == ir.OpLoad && n.Buffer.Data != nil {
		return n.Buffer.Data, nil
	}
	out := tensor.NewArray(n.Type, index.Mosts(n.Dims)...)
	switch {
	case n.Op == ir.OpConst:
		out.Data = bytes.Repeat(tensor.From(n.Type, []float64{n.Value}).Data, out.Len())
	case n.Op == ir.OpIndex:
		walk := newWalk(n, args)
		value := walk.compile(n.Map[0])
		walk.each(func(i int) { out.SetInteger(i, int64(value())) })
	case n.Op == ir.OpView:
		view(n, args, out)
	case n.Op == ir.OpReduce || n.Op == ir.OpContract:
		reduce(n, args, out)
	case n.Op == ir.OpSort:
		sortRows(args[0], out)
	case n.Op.IsElementwise():
		scalar(n, args, out)
	default:
		return nil, fmt.Errorf("%w: computing %v while a model is read", ops.ErrUnsupported, n.Op)
	}
	return out, nil
}

// sortRows gives each row of out the least keys of that row of x.
func sortRows(x, out *tensor.Array) {
	length, kept := x.Dims[len(x.Dims)-1], out.Dims[len(out.Dims)-1]
	keys := make([]int64, length)
	for row := range x.Len() / length {
		for i := range keys {
			keys[i] = x.Integer(row*length + i)
		}
		slices.Sort(keys)
		for i, key := range keys[:kept] {
			out.SetInteger(row*kept+i, key)
		}
	}
}

func copyElement(to *tensor.Array, i int, from *tensor.Array, j int) {
	size := to.Type.Size()
	copy(to.Data[i*size:][:size], from.Data[j*size:])
}

func scalar(n *ir.Node, args []*tensor.Array, out *tensor.Array) {
	x, y := args[0], args[len(args)-1]
	integers := !y.Type.IsFloat() && y.Type != tensor.Bool
	for i := range out.Len() {
		switch {
		case n.Op == ir.OpBitcast || n.Op == ir.OpMaterialise:
			copyElement(out, i, x, i)
		case n.Op == ir.OpSelect && x.At(i) != 0:
			copyElement(out, i, args[1], i)
		case n.Op == ir.OpSelect:
			copyElement(out, i, y, i)
		case n.Op == ir.OpCast && x.Type == tensor.I64 && n.Type == tensor.F32:
			// Going through a double would round this twice.
			out.Set(i, float64(float32(x.Integer(i))))
		case n.Op == ir.OpCast:
			out.Set(i, x.At(i))
		case integers:
			out.SetInteger(i, n.Op.EvalInteger(y.Type, x.Integer(i), y.Integer(i)))
		default:
			out.Set(i, n.Op.Eval(n.Type, x.At(i), y.At(i)))
		}
	}
}

func view(n *ir.Node, args []*tensor.Array, out *tensor.Array) {
	walk := newWalk(n, args)
	valid, source := walk.guard(n.Valid), walk.compile(index.Dot(n.Map, index.Packed(n.Args[0].Dims)))
	walk.each(func(i int) {
		if valid() {
			copyElement(out, i, args[0], source())
		} else {
			out.Set(i, n.Value)
		}
	})
}

func store(n *ir.Node, args []*tensor.Array, buffer []byte) {
	if len(n.Map) == 0 {
		n.Buffer.Desc().Scatter(buffer, args[0].Data)
		return
	}
	walk, memory := newWalk(n, args), &tensor.Array{Type: n.Type, Data: buffer}
	valid, address := walk.guard(n.Valid), walk.compile(n.Map[0])
	walk.each(func(i int) {
		if valid() {
			copyElement(memory, address(), args[0], i)
		}
	})
}

// reduce computes a reduction or a contraction. Floats are combined in double, and rounded once.
func reduce(n *ir.Node, args []*tensor.Array, out *tensor.Array) {
	loops, combine := n.Loops(), n.Combine
	if n.Op == ir.OpContract {
		combine = ir.OpAdd
	}
	walk, coords := &walk{dims: loops, at: make([]int, len(loops))}, ir.Coords(loops)
	place := func(dims []index.Dim) func() int {
		return walk.compile(index.Dot(ir.Broadcasted(coords, dims), index.Packed(dims)))
	}
	result := walk.compile(index.Flatten(num.Pick(coords, n.Kept()), num.Pick(loops, n.Kept())))
	x, y, first, second := args[0], args[len(args)-1], place(n.Args[0].Dims), place(n.Args[len(args)-1].Dims)
	totals := slices.Repeat([]float64{combine.Identity(n.Type)}, out.Len())
	if !n.Type.IsFloat() {
		out.Data = tensor.From(n.Type, totals).Data
		walk.each(func(int) {
			term := x.Integer(first())
			if n.Op == ir.OpContract {
				term *= y.Integer(second())
			}
			out.SetInteger(result(), combine.EvalInteger(n.Type, out.Integer(result()), term))
		})
		return
	}
	walk.each(func(int) {
		term, to := x.At(first()), result()
		if n.Op == ir.OpContract {
			term *= y.At(second())
		}
		totals[to] = combine.Eval(tensor.F64, totals[to], term)
	})
	out.Data = tensor.From(n.Type, totals).Data
}
