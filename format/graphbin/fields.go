package graphbin

import "hipdnn/tensor"

// This file numbers the fields of the tables in hipDNN's graph.fbs. They are written in this order.

// The fields of Graph.
const (
	graphName = iota
	graphComputeType
	graphIntermediateType
	graphIOType
	graphTensors
	graphNodes
	graphPreferredEngine
	graphOverridesShapes
)

// The fields of TensorAttributes.
const (
	tensorUID = iota
	tensorName
	tensorType
	tensorStrides
	tensorDims
	tensorVirtual
	tensorValueKind
	tensorValue
	tensorByValue
	tensorRagged
	tensorAlignment
	tensorRaggedMultiplier
	tensorFieldCount
)

// The fields of Node.
const (
	nodeName = iota
	nodeComputeType
	nodeKind
	nodeAttributes
	nodeFieldCount
)

// The members of the union that holds a constant.
const (
	floatValue uint8 = iota + 1
	halfValue
	bfloat16Value
	codedValue // a small float, as its code
	int32Value
	doubleValue
	int64Value
	boolValue
)

// valueKinds gives the member for each type of constant, and valueStored the type in which a member is stored.
var (
	valueKinds = map[tensor.Type]uint8{
		tensor.F32: floatValue, tensor.F16: halfValue, tensor.BF16: bfloat16Value, tensor.F64: doubleValue,
		tensor.I32: int32Value, tensor.I8: int32Value, tensor.U8: int32Value, tensor.I4: int32Value,
		tensor.I64: int64Value, tensor.Bool: boolValue,
	}
	valueStored = map[uint8]tensor.Type{
		floatValue: tensor.F32, halfValue: tensor.F32, bfloat16Value: tensor.F32, doubleValue: tensor.F64,
		int32Value: tensor.I32, int64Value: tensor.I64, boolValue: tensor.Bool,
	}
)
