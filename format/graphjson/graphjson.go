// Package graphjson reads and writes hipDNN's JSON form of a graph.
//
// It writes what upstream's converter writes. It reads that, and the other spellings that upstream's
// tools have used: fields flat or nested, enums in any case or as numbers, and the older key names.
package graphjson

import (
	"fmt"
	"strings"

	"hipdnn/ops"
)

// dataTypes holds hipDNN's names by number.
var dataTypes = strings.Fields(`unset float half bfloat16 double uint8 int32 int8 fp8_e4m3 fp8_e5m2 fp8_e8m0
	fp4_e2m1 fp6_e2m3 fp6_e3m2 int4 int64 boolean fp8_e4m3_fnuz fp8_e5m2_fnuz`)

// nodeTypes holds hipDNN's names by number, without the word Attributes.
var nodeTypes = strings.Fields(`NONE BatchnormInference Pointwise BatchnormBackward Batchnorm ConvolutionFwd
	ConvolutionBwd ConvolutionWrw BatchnormInferenceVarianceExt Matmul RMSNorm Layernorm Sdpa BlockScaleDequantize
	BlockScaleQuantize SdpaBackward CustomOp RMSNormBackward Reduction ResampleFwd LayernormBackward ResampleBwd
	MoeGroupedMatmul MoeGroupedMatmulBwd Gdn Kda Rope Softmax`)

// form says how upstream writes a node: the object that holds each kind of field, or "" for the node itself.
type form struct {
	make            func() ops.Operation
	in, out, attrib string
}

var forms = map[string]form{
	"Pointwise":      {func() ops.Operation { return &ops.PointwiseOp{} }, "inputs", "outputs", "inputs"},
	"Reduction":      {make: func() ops.Operation { return &ops.ReductionOp{} }},
	"Matmul":         {func() ops.Operation { return &ops.MatMulOp{} }, "inputs", "outputs", ""},
	"ConvolutionFwd": {func() ops.Operation { return &ops.ConvOp{} }, "inputs", "outputs", "parameters"},
}

const uidSuffix = "_tensor_uid"

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ops.ErrInvalid, fmt.Sprintf(format, args...))
}
