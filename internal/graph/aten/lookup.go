package aten

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// trust says which indices an operator takes.
type trust int

const (
	fromStart trust = iota // none may be negative
	fromEitherEnd
	unchecked // PyTorch has made them itself
)

var lookups = map[string]operator{
	"aten.embedding": single(func(n *node) *compose.Value {
		n.ignore("padding_idx", "scale_grad_by_freq", "sparse") // which are for the gradient
		table := n.tensor("weight")
		return table.Gather(0, n.checked(n.tensor("indices"), table.Dims[0], fromStart))
	}),
	"aten.index_select": single(func(n *node) *compose.Value {
		x := n.ranked("self")
		return n.fitted(0, x.Gather(n.axis(x), n.checked(n.ranked("index"), x.Dims[n.axis(x)], fromStart)))
	}),
	"aten.gather": single(func(n *node) *compose.Value {
		n.ignore("sparse_grad")
		x := flattenable(n.ranked("self"))
		return n.fitted(0, x.Pick(n.axis(x), n.checked(n.ranked("index"), x.Dims[n.axis(x)], fromStart)))
	}),
	"aten.scatter": scatter(false), "aten.scatter_add": scatter(true),
	"aten.index": subscript(fromEitherEnd), "aten._unsafe_index": subscript(unchecked),
	"aten.index_put": assign(fromEitherEnd), "aten._unsafe_index_put": assign(unchecked),
}

// checked returns indices into an axis of some length, and makes the graph report it if one is out of range.
func (n *node) checked(indices *compose.Value, length int, allowed trust) *compose.Value {
	if indices.Kind != compose.Int64 && indices.Kind != compose.Int32 {
		compose.Refuse(ops.ErrUnsupported, "a mask as an index, since the shape then depends on the data")
	}
	if allowed == unchecked || indices.IsEmpty() || indices.AlwaysWithin(length) {
		return indices
	}
	least := 0
	if allowed == fromEitherEnd {
		least = dim.Difference(0, length)
	}
	outside := indices.Less(least).Or(indices.Test(ops.ModeCmpGe, length)).Cast(tensor.I32)
	valid := outside.Maximum(outside.AxesOrAll(nil)...).Reshape().Equal(0)
	if n.valid != nil {
		valid = valid.And(n.valid)
	}
	n.valid = valid
	return indices
}

// flattenable refuses a tensor whose elements an int32 cannot count.
func flattenable(x *compose.Value) *compose.Value {
	if dim.Most(x.Size()) >= math.MaxInt32 {
		compose.Refuse(ops.ErrUnsupported, "indices among 2^31 elements or more")
	}
	return x
}

// updated sets the slices of x along an axis that some places name, or adds to them.
func updated(x *compose.Value, axis int, places, updates *compose.Value, add bool) *compose.Value {
	count := places.Size()
	updates = updates.Reshape(compose.With(x.Dims, axis, count)...)
	if !add {
		return x.Moved(ops.Scatter(x.Tensor(), axis, places.Reshape(count).T, updates.T), x.Dims)
	}
	sums := x.Cast(wide(x.Kind)) // so that integers wrap, and floats are rounded once
	return x.Shaped(ops.ScatterAdd(sums.Tensor(), axis, places.Reshape(count).T, updates.T))
}

func scatter(add bool) operator {
	return single(func(n *node) *compose.Value {
		x, indices, from := flattenable(n.ranked("self")), n.ranked("index"), "src"
		if !n.has(from) {
			from = "value"
		}
		axis, updates := n.axis(x), n.number(from).To(x.Kind)
		if indices.IsEmpty() {
			return n.tensor("self")
		}
		if updates.Rank() > 0 {
			updates = updates.Window(make([]int, x.Rank()), indices.Dims, 0)
		}
		indices = n.checked(indices, x.Dims[axis], fromStart)
		if !slices.Equal(indices.Dims, compose.With(x.Dims, axis, 1)) {
			places := x.FlatPlaces(axis, indices)
			return n.fitted(0, updated(x.Reshape(x.Size()), 0, places, updates.Expand(indices.Dims), add))
		}
		// With one index for each row, as in the gradient of a loss, the update is pointwise and can be fused.
		if add {
			updates = x.Cast(wide(x.Kind)).Add(updates)
		}
		return n.fitted(0, updates.Where(x.Along(axis).Equal(indices), x))
	})
}

// selection is what NumPy calls advanced indexing, as one index into one axis.
type selection struct {
	order  []int          // of the tensor's axes, with the indexed ones side by side
	axis   int            // where those start
	rows   *compose.Value // the tensor in that order, with those merged
	places *compose.Value
}

func (n *node) selection(allowed trust) selection {
	x := n.tensor("self")
	var s selection
	var indexed []int
	valid, rows := n.Scalar(tensor.Bool, 1), 1
	for axis, a := range n.argument("indices").List {
		if a == nil {
			continue
		}
		length := x.Dims[axis]
		indexed, rows = append(indexed, axis), dim.Product(rows, length)
		at := n.checked(n.tensorOf(a), length, allowed).Position(length)
		valid = valid.And(at.Within(length))
		if s.places != nil {
			at = s.places.Mul(length).Add(at).Where(valid, rows)
		}
		s.places = at
	}
	if len(indexed) == 0 || dim.Most(rows) >= math.MaxInt32 {
		compose.Refuse(ops.ErrUnsupported, "no index at all, or indices among 2^31 places or more")
	}
	s.order, s.axis = num.Range(0, x.Rank()), indexed[0]
	if indexed[len(indexed)-1]-indexed[0] >= len(indexed) { // axes that lie apart come first
		s.order, s.axis = slices.Concat(indexed, compose.Others(x.Rank(), indexed...)), 0
	}
	s.rows = x.Transpose(s.order...).Merge(s.axis, s.axis+len(indexed))
	return s
}

func subscript(allowed trust) operator {
	return single(func(n *node) *compose.Value {
		s := n.selection(allowed)
		return s.rows.Gather(s.axis, s.places)
	})
}

func assign(allowed trust) operator {
	return single(func(n *node) *compose.Value {
		x, add := n.tensor("self"), n.flag("accumulate")
		values := n.tensor("values").To(x.Kind)
		if list := n.argument("indices").List; len(list) == 1 && !add && values.Size() == 1 &&
			n.tensorOf(list[0]).Kind == compose.Bool {
			mask := n.tensorOf(list[0])
			return values.Reshape().Where(mask.Reshape(append(slices.Clone(mask.Dims),
				compose.Ones(x.Rank()-mask.Rank())...)...), x)
		}
		s := n.selection(allowed)
		if s.places.IsEmpty() {
			return x
		}
		values = values.Expand(slices.Replace(slices.Clone(s.rows.Dims), s.axis, s.axis+1, s.places.Dims...))
		back := make([]int, len(s.order))
		for to, from := range s.order {
			back[from] = to
		}
		y := updated(s.rows, s.axis, s.places, values, add).Result(x.Kind)
		return y.Reshape(num.Pick(x.Dims, s.order)...).Transpose(back...)
	})
}
