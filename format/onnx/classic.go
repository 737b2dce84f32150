package onnx

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// These operators come from classical machine learning and from training, and seldom stand in a network.
var classics = map[string]operator{
	"Det": {11, determinant}, "TfIdfVectorizer": {9, countGrams},
	"ai.onnx.ml.Binarizer": {0, func(n *node) *compose.Value { return n.in(0).More(n.real("threshold", 0)).Loose() }},
	"ai.onnx.ml.ArrayFeatureExtractor": {0, func(n *node) *compose.Value {
		x := n.in(0).NeedRank(1, compose.MaxRank)
		if x.Rank() == 1 {
			x = x.Insert(0)
		}
		return x.Gather(x.Rank()-1, n.checked(n.in(1).Reshape(n.in(1).Size()), x.Dims[x.Rank()-1]))
	}},
	"ai.onnx.preview.training.Adagrad": optimiser(1,
		func(n *node, rate, step, x, g *compose.Value, state []*compose.Value) []*compose.Value {
			squares := state[0].Add(g.Square())
			rate = rate.Div(step.Mul(n.real("decay_factor", 0)).Add(1))
			return []*compose.Value{x.Sub(rate.Mul(g).Div(squares.Sqrt().Add(n.real("epsilon", 1e-6)))), squares}
		}),
	"ai.onnx.preview.training.Momentum": optimiser(1,
		func(n *node, rate, step, x, g *compose.Value, state []*compose.Value) []*compose.Value {
			alpha := n.real("alpha", 0)
			velocity := state[0].Mul(alpha).Add(g.Mul(g.Operand(n.real("beta", 0)).Where(step.More(0), 1)))
			if n.choice("mode", "standard", "nesterov") == "nesterov" {
				return []*compose.Value{x.Sub(rate.Mul(g.Add(velocity.Mul(alpha)))), velocity}
			}
			return []*compose.Value{x.Sub(rate.Mul(velocity)), velocity}
		}),
	"ai.onnx.preview.training.Adam": optimiser(2,
		func(n *node, rate, step, x, g *compose.Value, state []*compose.Value) []*compose.Value {
			alpha, beta := n.real("alpha", 0.9), n.real("beta", 0.999)
			mean, squares := state[0].Mul(alpha).Add(g.Mul(1-alpha)), state[1].Mul(beta).Add(g.Square().Mul(1-beta))
			unbiased := func(decay float64) *compose.Value { return compose.Power(step.Operand(decay), step).From(1) }
			rate = rate.Unless(step.More(0), rate.Mul(unbiased(beta).Sqrt()).Div(unbiased(alpha)))
			x = x.Sub(rate.Mul(mean).Div(squares.Sqrt().Add(n.real("epsilon", 1e-6))))
			return []*compose.Value{x.Mul(1 - n.real("norm_coefficient_post", 0)), mean, squares}
		}),
}

// optimiser takes the rate and the step, then some weights, their gradients, and so many kinds of state for each. It
// gives the next weights, and then the next state.
func optimiser(
	kinds int, update func(n *node, rate, step, x, gradient *compose.Value, state []*compose.Value) []*compose.Value,
) operator {
	return operator{0, func(n *node) *compose.Value {
		count := (len(n.all()) - 2) / (2 + kinds)
		compose.Need(count > 0 && len(n.inputs) == 2+count*(2+kinds), "it needs %d inputs for each weight", 2+kinds)
		for i := range count {
			var own []*compose.Value
			for kind := range 2 + kinds {
				own = append(own, n.in(2+kind*count+i))
			}
			gradient := own[1].Add(own[0].Mul(n.real("norm_coefficient", 0)))
			for kind, v := range update(n, n.in(0).Reshape(), n.in(1).Reshape().Float(), own[0], gradient, own[2:]) {
				n.set(kind*count+i, v.Result(own[0].Kind))
			}
		}
		return nil
	}}
}

// determinant eliminates one column after another, with the row that is largest there.
func determinant(n *node) *compose.Value {
	x := n.in(0).NeedRank(2, compose.MaxRank)
	rows, columns := x.Rank()-2, x.Rank()-1
	compose.Need(x.Dims[rows] == x.Static(columns), "the dims %v must end in a square", x.Dims)
	product := x.Operand(1).Expand(append(slices.Clone(x.Dims[:rows]), 1, 1))
	for size := x.Dims[rows]; size > 0; size-- {
		at := x.Slice(columns, 0, 1, 1).Abs().Locate(ops.ReduceMax, rows, false)
		chosen := x.Pick(rows, at.Expand(compose.With(x.Dims, rows, 1)))
		pivot := chosen.Slice(columns, 0, 1, 1)
		product = product.Mul(pivot.Unless(at.More(0), pivot.Neg()))
		rest := x.Unless(x.Along(rows).Equal(at), x.Slice(rows, 0, 1, 1)).Slice(rows, 1, size-1, 1)
		factors := rest.Slice(columns, 0, 1, 1).Div(pivot).Unless(pivot.Equal(0), 0)
		x = rest.Sub(factors.Mul(chosen)).Slice(columns, 1, size-1, 1)
	}
	return product.Drop(rows, columns)
}

// countGrams compares every run of tokens with every n-gram of the pool.
func countGrams(n *node) *compose.Value {
	tokens := n.in(0).NeedRank(1, 2)
	x := tokens.Reshape(dim.Product(tokens.Dims[:tokens.Rank()-1]...), tokens.Dims[tokens.Rank()-1])
	pool, starts, slots := n.attribute("pool_int64s").ints, n.attribute("ngram_counts").ints,
		n.attribute("ngram_indexes").ints
	shortest, longest, skips := n.count("min_gram_length"), n.count("max_gram_length"),
		n.list("max_skip_count", 1, 0, 0)[0]
	compose.Need(len(slots) > 0 && slices.Min(slots) >= 0 && len(starts) > 0 && starts[0] == 0 &&
		slices.IsSorted(append(slices.Clone(starts), len(pool))), "its pool, counts and indexes do not fit together")
	var counts []*compose.Value
	for i, start := range starts {
		length, end := i+1, append(starts[1:len(starts):len(starts)], len(pool))[i]
		grams := compose.Table(n.Builder, compose.Int64, pool[start:end], end-start).
			Split(0, (end-start)/length, length)
		count := n.Scalar(tensor.F32, 0).Expand([]int{x.Dims[0], grams.Dims[0]})
		for step := 1; length >= shortest && length <= longest && step <= 1+skips*num.Bit(length > 1); step++ {
			places := dim.Of(dim.Expr(x.Dims[1]).Plus(-i * step).Max(index.Zero))
			runs := x.View([]int{x.Dims[0], places, 1, length}, []int{0, 1, 1, 1}, []int{1, 1, 0, step}, []int{0, 0}, 0)
			count = count.Add(runs.Equal(grams).Cast(tensor.F32).Reduce(ops.ReduceMin, 3).Sum(1).Drop(1, 3))
		}
		counts = append(counts, count)
	}
	width := slices.Max(slots) + 1
	blank, places := n.Scalar(tensor.F32, 0).Expand([]int{width, x.Dims[0]}), n.listInput("ngram_indexes")
	y := n.scatterRows(blank, places, compose.Concat(1, counts...).Shift(1, 0), "add").Shift(1, 0)
	mode, weights := n.choice("mode", "TF", "IDF", "TFIDF"), n.attribute("weights").floats
	if mode == "IDF" {
		y = y.AtMost(1)
	}
	if mode != "TF" && len(weights) > 0 {
		y = y.Mul(compose.Table(n.Builder, compose.Float, weights, len(weights)))
	}
	return y.Reshape(compose.With(tokens.Dims, tokens.Rank()-1, width)...).To(compose.Float)
}
