// Package onnxfield numbers the fields of the messages in onnx.proto.
package onnxfield

// The fields of ModelProto.
const (
	ModelIRVersion   = 1
	ModelGraph       = 7
	ModelOpsetImport = 8
	ModelFunction    = 25
)

// The fields of OperatorSetIdProto.
const (
	OpsetDomain  = 1
	OpsetVersion = 2
)

// The fields of GraphProto.
const (
	GraphNode              = 1
	GraphName              = 2
	GraphInitializer       = 5
	GraphInput             = 11
	GraphOutput            = 12
	GraphSparseInitializer = 15
)

// The fields of FunctionProto.
const (
	FunctionName        = 1
	FunctionInput       = 4
	FunctionOutput      = 5
	FunctionNode        = 7
	FunctionOpsetImport = 9
	FunctionDomain      = 10
	FunctionAttribute   = 11
	FunctionOverload    = 13
)

// The fields of NodeProto.
const (
	NodeInput     = 1
	NodeOutput    = 2
	NodeName      = 3
	NodeOpType    = 4
	NodeAttribute = 5
	NodeDomain    = 7
	NodeOverload  = 8
)

// The fields of AttributeProto.
const (
	AttributeName      = 1
	AttributeFloat     = 2
	AttributeInt       = 3
	AttributeString    = 4
	AttributeTensor    = 5
	AttributeGraph     = 6
	AttributeFloats    = 7
	AttributeInts      = 8
	AttributeStrings   = 9
	AttributeType      = 20
	AttributeReference = 21
)

// The fields of TensorProto.
const (
	TensorDims         = 1
	TensorDataType     = 2
	TensorFloatData    = 4
	TensorInt32Data    = 5
	TensorInt64Data    = 7
	TensorName         = 8
	TensorRawData      = 9
	TensorDoubleData   = 10
	TensorUint64Data   = 11
	TensorExternalData = 13
	TensorDataLocation = 14
)

// The fields of StringStringEntryProto.
const (
	EntryKey   = 1
	EntryValue = 2
)

// The fields of ValueInfoProto, and of the messages that describe its type and shape.
const (
	ValueName   = 1
	ValueType   = 2
	TypeTensor  = 1
	TypeElement = 1
	TypeShape   = 2
	ShapeDim    = 1
	DimValue    = 1
	DimParam    = 2
)

// The values of AttributeType and TensorDataLocation that matter.
const (
	IsFloat    = 1
	IsInt      = 2
	IsExternal = 1
)
