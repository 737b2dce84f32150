package onnx

import (
	"cmp"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// The files named runtime_* hold the operators of ONNX Runtime's own, which its optimiser, its quantiser and its
// builder of language models write.
const runtimeDomain = "com.microsoft."

var runtimeLayers = map[string]operator{
	"SimplifiedLayerNormalization":                     {1, rmsNorm}, // which it puts in the standard's domain
	runtimeDomain + "SkipLayerNormalization":           {0, skipNorm(true)},
	runtimeDomain + "SkipSimplifiedLayerNormalization": {0, skipNorm(false)},
	runtimeDomain + "EmbedLayerNormalization":          {0, embedNorm},

	runtimeDomain + "Gelu": mode(0, ops.ModeGELU), runtimeDomain + "BiasGelu": biasedActivation(ops.ModeGELU),
	runtimeDomain + "FastGelu": biasedActivation(ops.ModeGELUTanh),
	runtimeDomain + "QuickGelu": {0, func(n *node) *compose.Value {
		return n.in(0).Pointwise(ops.PointwiseOp{Mode: ops.ModeSwish, SwishBeta: new(float32(n.real("alpha", 1.702)))})
	}},

	runtimeDomain + "FusedMatMul": {0, func(n *node) *compose.Value {
		operand := func(input int, name string) *compose.Value {
			x := n.in(input)
			if n.flag("transBatch" + name) {
				x = x.NeedRank(3, compose.MaxRank).Shift(0, x.Rank()-2)
			}
			return transposedIf(n.flag("trans"+name), x)
		}
		return operand(0, "A").Times(operand(1, "B")).Scaled(n.real("alpha", 1))
	}},
	runtimeDomain + "FusedGemm": {0, func(n *node) *compose.Value {
		n.ignore("activation_alpha", "activation_beta")
		return n.activated(gemm(n), map[string]*attribute{
			"alpha": n.attributes["activation_alpha"], "beta": n.attributes["activation_beta"],
		})
	}},
	runtimeDomain + "FusedConv": {0, func(n *node) *compose.Value {
		y, names := plus(conv(n), n.optional(3)), []string{"alpha", "beta"}
		if slices.Equal(n.attribute("activation").texts, []string{"Clip"}) {
			names = []string{"min", "max"}
		}
		parameters := map[string]*attribute{}
		for i, x := range n.attribute("activation_params").floats {
			compose.Need(i < len(names), "its activation has too many parameters")
			parameters[names[i]] = &attribute{floats: []float64{x}}
		}
		return n.activated(y, parameters)
	}},
}

// plus adds an optional value.
func plus(x, addend *compose.Value) *compose.Value {
	if addend == nil {
		return x
	}
	return x.Add(addend)
}

func biasedActivation(m ops.PointwiseMode) operator {
	return operator{0, func(n *node) *compose.Value { return plus(n.in(0), n.optional(1)).Do(m) }}
}

// activated applies the operator that the attribute activation names, as it was when it took all else as attributes.
func (n *node) activated(x *compose.Value, attributes map[string]*attribute) *compose.Value {
	const opset = 10
	name := n.choice("activation", "", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid", "Elu",
		"Softplus", "Softsign", "ThresholdedRelu")
	if name == "" {
		return x
	}
	op, _ := operatorAt(name, opset)
	return op.apply(&node{converter: n.converter, scope: n.scope, op: name, inputs: []*compose.Value{x},
		attributes: attributes})
}

// normalised applies a layer norm over the last axis, or without centring, an RMS norm.
func (n *node) normalised(x, scale, bias *compose.Value, centred bool) *compose.Value {
	epsilon := n.Scalar(tensor.F32, n.real("epsilon", 1e-12))
	if !centred {
		return n.Shaped(ops.Apply(&ops.RMSNormOp{X: x.Tensor(), Scale: scale.Tensor(), Epsilon: epsilon.T}).Y)
	}
	bias = cmp.Or(bias, x.Operand(0).Expand(scale.Dims))
	op := &ops.LayerNormOp{X: x.Tensor(), Scale: scale.Tensor(), Bias: bias.Tensor(), Epsilon: epsilon.T,
		NormalizedDims: 1}
	return n.Shaped(ops.Apply(op).Y)
}

func skipNorm(centred bool) func(n *node) *compose.Value {
	return func(n *node) *compose.Value {
		sum := plus(n.in(0).Add(n.in(1)), n.optional(3+num.Bit(centred))).Result(n.in(0).Kind)
		n.set(3, sum)
		return n.normalised(sum, n.in(2), n.optional(3), centred)
	}
}

func embedNorm(n *node) *compose.Value {
	tokens, k := n.in(0).NeedRank(2, 2), n.in(2).Kind
	lookUp := func(table int, indices *compose.Value) *compose.Value {
		return n.in(table).NeedRank(2, 2).Gather(0, n.checked(indices, n.in(table).Dims[0]))
	}
	sum := lookUp(2, tokens).Add(lookUp(3, cmp.Or(n.optional(8), tokens.Along(1))))
	if n.optional(1) != nil {
		sum = sum.Add(lookUp(4, n.in(1)))
	}
	n.ignore("mask_index_type")
	mask := cmp.Or(n.optional(7), tokens.Operand(0).Expand(tokens.Dims)).NeedRank(2, 2)
	n.set(1, mask.Equal(1).Cast(tensor.I32).Sum(1).Drop(1).To(compose.Int32))
	sum = sum.To(k)
	n.set(2, sum)
	return n.normalised(sum, n.in(5), n.optional(6), true).Result(k)
}
