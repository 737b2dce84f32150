package onnx

import (
	"math"
	"slices"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
)

// This file gives operators the meanings that they had in earlier opsets, from 6 on.

// earlier holds the operators that stand in for those of the same name below their first opset.
var earlier map[string]operator

// operatorAt returns what a name means in an opset.
func operatorAt(name string, opset int) (op operator, known bool) {
	for _, table := range []map[string]operator{operators, earlier} {
		op, known = table[name]
		if known && opset >= op.since {
			return op, true
		}
	}
	return op, false
}

// upgraded rewrites a node so that the present operator serves it.
func upgraded(since int, rewrite func(n *node)) operator {
	return operator{since, func(n *node) *compose.Value {
		rewrite(n)
		return operators[n.op].apply(n)
	}}
}

func init() {
	same := upgraded(1, func(*node) {})
	earlier = map[string]operator{
		"Max": same, "Min": same, "Sum": same, "Mean": same, "Loop": same, "OneHot": same,
		"Gemm": upgraded(1, func(n *node) { n.ignore("broadcast") }),
		"Clip": upgraded(6, func(n *node) {
			n.inputs = []*compose.Value{n.in(0), n.realInput("min", -math.MaxFloat32),
				n.realInput("max", math.MaxFloat32)}
		}),
		"Pad": upgraded(2, func(n *node) {
			n.inputs = []*compose.Value{n.in(0), n.listInput("pads"),
				n.realInput("value", 0)}
		}),
		"Slice": upgraded(1, func(n *node) {
			n.inputs = []*compose.Value{n.in(0), n.listInput("starts"), n.listInput("ends"), n.listInput("axes")}
		}),
		"TopK": upgraded(1, func(n *node) {
			if n.has("k") {
				n.inputs = []*compose.Value{n.in(0), n.listInput("k")}
			}
		}),
		"PRelu": upgraded(6, func(n *node) {
			if n.in(1).Rank() == 1 && n.in(0).Rank() > 1 {
				n.inputs[1] = n.in(1).Beside(n.in(0), 1)
			}
		}),
		"Dropout": upgraded(6, needTestMode), "BatchNormalization": {6, earlyBatchNorm},
		"Softmax": overRows(), "LogSoftmax": overRows(), "Hardmax": overRows(),
		"Resize": {10, upsample}, "Scan": {8, scanBatches},
	}
	for _, name := range []string{"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater"} {
		earlier[name] = upgraded(1, alignAtAxis)
	}
}

// realInput turns an attribute into the input that has taken its place.
func (n *node) realInput(name string, otherwise float64) *compose.Value {
	return n.in(0).Operand(n.real(name, otherwise))
}

// listInput is [node.realInput] for integers. It is nil if the attribute is missing.
func (n *node) listInput(name string) *compose.Value {
	if !n.has(name) {
		return nil
	}
	list := n.attribute(name).ints
	return compose.Table(n.Builder, compose.Int64, list, len(list))
}

// alignAtAxis lets the second input start at an axis of the first, as it did before NumPy's broadcasting.
func alignAtAxis(n *node) {
	n.ignore("broadcast")
	if x, y := n.in(0), n.in(1); n.has("axis") {
		following := x.Rank() - n.axis(0) - y.Rank()
		compose.Need(following >= 0, "the dims %v reach beyond %v", y.Dims, x.Dims)
		n.inputs[1] = y.Reshape(slices.Concat(y.Dims, compose.Ones(following))...)
	}
}

func needTestMode(n *node) {
	if n.opset < 7 && !n.flag("is_test") {
		compose.Refuse(ops.ErrUnsupported, "training mode at opset %d; export the model for inference", n.opset)
	}
}

// earlyBatchNorm may have statistics for each place of the image, and not only for each channel.
func earlyBatchNorm(n *node) *compose.Value {
	needTestMode(n)
	if n.integer("spatial", 1) != 0 {
		return batchNorm(n)
	}
	x := n.in(0).NeedRank(2, compose.MaxRank)
	n.inputs[0] = x.Merge(1, x.Rank())
	for i := 1; i < len(n.inputs); i++ {
		n.inputs[i] = n.in(i).Reshape(n.in(i).Size())
	}
	return batchNorm(n).Reshape(x.Dims...)
}

// overRows applies an operator to all the axes from one on, as if they were one.
func overRows() operator {
	return operator{1, func(n *node) *compose.Value {
		x, axis := n.in(0), n.axis(1)
		n.inputs[0], n.attributes["axis"] = x.Merge(axis, x.Rank()), &attribute{ints: []int{axis}}
		return operators[n.op].apply(n).Result(x.Kind).Reshape(x.Dims...)
	}}
}

// upsample is Upsample, and the first Resize. As in ONNX Runtime, the nearest element of an axis that shrinks is the
// next one up.
func upsample(n *node) *compose.Value {
	scales := n.optional(1)
	if list := n.attribute("scales").floats; scales == nil {
		scales = compose.Table(n.Builder, compose.Float, list, len(list))
	}
	how := resizeMethod{mode: n.choice("mode", "nearest", "linear", "bilinear"), transform: "asymmetric"}
	if how.mode == "bilinear" {
		how.mode = "linear"
	}
	x := n.in(0)
	n.inputs = []*compose.Value{x, nil, scales}
	for axis, r := range n.resizings(x.AxesOrAll(nil)) {
		how.rounding = "floor"
		if r.scale < 1 {
			how.rounding = "ceil"
		}
		x = r.resize(x, axis, how)
	}
	return x
}

// scanBatches is the first Scan, whose inputs and outputs have a batch before all else.
func scanBatches(n *node) *compose.Value {
	if n.optional(0) != nil || len(n.inputs) < 2 {
		compose.Refuse(ops.ErrUnsupported, "sequence_lens at opset 8; convert the model to a later one")
	}
	if n.has("directions") {
		n.attributes["scan_input_directions"] = n.attribute("directions")
	}
	n.inputs = n.inputs[1:]
	var batches [][]*compose.Value
	for batch := range n.in(0).NeedRank(1, compose.MaxRank).Static(0) {
		one := *n
		one.inputs, one.results = nil, make([]*compose.Value, len(n.results))
		for _, x := range n.all() {
			one.inputs = append(one.inputs, x.NeedRank(1, compose.MaxRank).Item(0, batch))
		}
		scanSlices(&one)
		batches = append(batches, one.results)
	}
	compose.Need(len(batches) > 0, "its batch is empty")
	for i := range n.results {
		if n.wants(i) {
			n.set(i, stacked(batches, i, 0))
		}
	}
	return nil
}
