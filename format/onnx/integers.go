package onnx

import (
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
)

// ordersIntegers names the operators that depend on nothing but the order of their inputs.
var ordersIntegers = map[string]bool{
	"Less": true, "Greater": true, "LessOrEqual": true, "GreaterOrEqual": true, "Max": true, "Min": true, "Clip": true,
	"ReduceMax": true, "ReduceMin": true, "ArgMax": true, "ArgMin": true, "TopK": true,
}

func (n *node) inUnsignedOrder(op operator) {
	for i, v := range n.inputs {
		n.inputs[i] = v.Flipped()
	}
	n.set(0, op.apply(n))
	for i, v := range n.results {
		n.results[i] = v.Flipped()
	}
}

func bitShift(n *node) *compose.Value {
	direction := ops.FuncShiftLeft
	if n.choice("direction", "LEFT", "RIGHT") == "RIGHT" {
		direction = ops.FuncShiftRight
	}
	x, count := n.in(0), n.in(1)
	return x.Math(direction, count).Where(count.Within(x.Kind.Info().Bits), 0)
}
