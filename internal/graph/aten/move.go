package aten

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// reshaping serves the operators that keep the elements' order. Their arguments only lead to the result's dims.
func reshaping(arguments ...string) operator {
	return single(func(n *node) *compose.Value {
		n.ignore(arguments...)
		if n.tensor("self").Kind != n.kind(0) {
			compose.Refuse(ops.ErrUnsupported, "reading the bits of one type as another")
		}
		return n.tensor("self").Reshape(n.dims(0)...)
	})
}

// converting serves the operators that copy an argument into the result's type and dims.
func converting(from string, ignored ...string) operator {
	return single(func(n *node) *compose.Value {
		n.ignore(ignored...)
		return n.number(from).To(n.kind(0)).Expand(n.dims(0))
	})
}

var moves = map[string]operator{
	"aten.view": reshaping("size"), "aten.squeeze": reshaping("dim"), "aten.unsqueeze": reshaping("dim"),
	"aten.alias": reshaping(),
	"aten.clone": converting("self"), "aten._to_copy": converting("self"), "aten.lift_fresh_copy": converting("self"),
	"aten.copy": converting("src", "self"), "aten.copy_": converting("src", "self"),
	"aten.expand": converting("self", "size", "implicit"), "prims.convert_element_type": converting("a"),

	"aten.permute": single(func(n *node) *compose.Value { return n.tensor("self").Transpose(n.integers("dims")...) }),
	"aten.t": single(func(n *node) *compose.Value {
		x := n.ranked("self")
		axes := num.Range(0, x.Rank())
		slices.Reverse(axes)
		return x.Transpose(axes...).Reshape(n.dims(0)...)
	}),
	"aten.slice": single(func(n *node) *compose.Value {
		x := n.tensor("self")
		axis := n.axis(x)
		n.ignore("end")
		return x.Slice(axis, position(n.size("start", 0), x.Dims[axis]), n.dims(0)[axis], n.integer("step", 1))
	}),
	"aten.select": single(func(n *node) *compose.Value {
		x := n.tensor("self")
		return x.Item(n.axis(x), position(n.size("index", 0), x.Dims[n.axis(x)]))
	}),
	"aten.split": split("split_size"), "aten.split_with_sizes": split("split_sizes"),
	"aten.slice_scatter": single(sliceScatter), "aten.constant_pad_nd": single(pad), "aten.cat": single(concatenate),
	"aten.diagonal": single(diagonal),
	"aten.unfold": single(func(n *node) *compose.Value {
		x := n.tensor("self").NeedRank(1, compose.MaxRank-1)
		axis := x.Axis(n.integer("dimension", 0))
		n.ignore("size")
		steps := compose.With(compose.Ones(x.Rank()+1), axis, n.integer("step", 1))
		return x.View(n.dims(0), append(num.Range(0, x.Rank()), axis), steps, make([]int, x.Rank()), 0)
	}),
	"aten.flip": single(func(n *node) *compose.Value {
		x := n.ranked("self")
		for _, axis := range compose.Resolve(x.Rank(), n.integers("dims")...) {
			x = x.Slice(axis, dim.Difference(x.Dims[axis], 1), x.Dims[axis], -1)
		}
		return x.Reshape(n.dims(0)...)
	}),
	"aten.repeat": single(func(n *node) *compose.Value {
		x, repeats := n.tensor("self"), n.sizes("repeats")
		return x.Reshape(append(compose.Ones(len(repeats)-x.Rank()), x.Dims...)...).Tile(repeats)
	}),
}

// position resolves a start that may count from the end of an axis.
func position(start, length int) int {
	switch {
	case compose.AtMost(0, start):
		return start
	case !compose.AtMost(start, -1):
		compose.Refuse(ops.ErrUnsupported, "the position %d, which counts from the end at some sizes only", start)
	}
	return dim.Of(dim.Expr(start).Add(dim.Expr(length)).Max(index.Zero))
}

func split(argument string) operator {
	return func(n *node) []*compose.Value {
		x, lengths := n.tensor("self"), make([]int, len(n.Results))
		n.ignore(argument)
		for i := range lengths {
			lengths[i] = n.dims(i)[n.axis(x)]
		}
		return x.Parts(n.axis(x), lengths...)
	}
}

func concatenate(n *node) *compose.Value {
	var parts []*compose.Value
	for _, a := range n.argument("tensors").List {
		if x := n.tensorOf(a); !x.IsEmpty() { // which need not have the others' rank
			parts = append(parts, x.To(n.kind(0)))
		}
	}
	return compose.Concat(n.axis(parts[0]), parts...)
}

func sliceScatter(n *node) *compose.Value {
	x, update := n.tensor("self"), n.tensor("src")
	axis, step := n.axis(x), n.integer("step", 1)
	start := position(n.size("start", 0), x.Dims[axis])
	n.ignore("end")
	if update.IsEmpty() {
		return x
	}
	spread := func(v *compose.Value) *compose.Value {
		if step > 1 {
			v = v.Insert(axis + 1)
			v = v.Window(make([]int, v.Rank()), compose.With(v.Dims, axis+1, step), 0).Merge(axis, axis+2)
		}
		origin := compose.With(make([]int, v.Rank()), axis, dim.Difference(0, start))
		return v.Window(origin, compose.With(v.Dims, axis, x.Dims[axis]), 0)
	}
	covered := n.Scalar(tensor.Bool, 1).Expand(compose.With(compose.Ones(x.Rank()), axis, update.Dims[axis]))
	return spread(update.To(x.Kind)).Where(spread(covered), x)
}

// pad takes a pair for each axis, from the last. A negative one cuts.
func pad(n *node) *compose.Value {
	x, pads := n.tensor("self"), n.sizes("pad")
	start := make([]int, x.Rank())
	for i := 0; i < len(pads); i += 2 {
		start[x.Rank()-1-i/2] = dim.Difference(0, pads[i])
	}
	return x.Pad(start, n.dims(0), n.number("value").To(x.Kind))
}

func diagonal(n *node) *compose.Value {
	x, offset := n.tensor("self"), n.integer("offset", 0)
	pair := compose.Resolve(x.Rank(), n.integer("dim1", 0), n.integer("dim2", 1))
	last := x.Rank() - 2
	x = x.Transpose(slices.Concat(compose.Others(x.Rank(), pair...), pair)...)
	columns := x.Static(last + 1)
	return x.Merge(last, last+2).Slice(last, max(offset, -offset*columns), n.dims(0)[last], columns+1)
}

func zeros(ignored ...string) operator {
	return single(func(n *node) *compose.Value {
		n.ignore(ignored...)
		return n.Scalar(n.kind(0).Info().Held, 0).Expand(n.dims(0))
	})
}

var makers = map[string]operator{
	"aten.full": converting("fill_value", "size"), "aten.full_like": converting("fill_value", "self"),
	"aten.scalar_tensor": converting("s"),
	"aten.empty":         zeros("size"), "aten.empty_like": zeros("self"),
	"aten.empty_strided": zeros("size", "stride"), "aten.empty_permuted": zeros("size", "physical_layout"),
	"aten.arange": single(sequence), "prims.iota": single(sequence),
}

// sequence counts floats in double, as PyTorch does on the CPU.
func sequence(n *node) *compose.Value {
	n.ignore("end", "length")
	counting := compose.Int64
	if n.kind(0).Info().Held.IsFloat() {
		counting = compose.Double
	}
	x := n.Iota(n.dims(0)[0], 0).To(counting)
	if n.has("step") {
		x = x.Mul(n.operand("step", counting))
	}
	if n.has("start") {
		x = x.Add(n.operand("start", counting))
	}
	return x
}
