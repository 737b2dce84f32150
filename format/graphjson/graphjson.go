// Package graphjson reads and writes hipDNN's JSON form of a graph.
//
// It writes what upstream's converter writes. It reads that, and the other spellings that upstream's
// tools have used: fields flat or nested, enums in any case or as numbers, and the older key names.
package graphjson

import (
	"fmt"
	"reflect"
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

// form says how upstream writes a node.
type form struct {
	op              ops.Operation // a nil pointer of its type
	in, out, attrib string        // the object that holds each kind of field, or "" for the node itself
	omitsNull       bool          // upstream's reader would fail on a null here
}

func (f form) make() ops.Operation {
	op, _ := reflect.TypeAssert[ops.Operation](reflect.New(reflect.TypeOf(f.op).Elem()))
	return op
}

func nested[T ops.Operation](attrib string, omitsNull bool) form {
	return form{*new(T), "inputs", "outputs", attrib, omitsNull}
}

func flat[T ops.Operation]() form { return form{op: *new(T), omitsNull: true} }

var forms = map[string]form{
	"Pointwise":                     nested[*ops.PointwiseOp]("inputs", false),
	"Reduction":                     flat[*ops.ReductionOp](),
	"Matmul":                        nested[*ops.MatMulOp]("", false),
	"ConvolutionFwd":                nested[*ops.ConvOp]("parameters", false),
	"ConvolutionBwd":                nested[*ops.ConvDataGradOp]("parameters", false),
	"ConvolutionWrw":                nested[*ops.ConvFilterGradOp]("parameters", false),
	"BatchnormInference":            nested[*ops.BatchNormInferenceOp]("", false),
	"BatchnormInferenceVarianceExt": nested[*ops.BatchNormVarianceOp]("", false),
	"Batchnorm":                     nested[*ops.BatchNormOp]("inputs", false),
	"BatchnormBackward":             nested[*ops.BatchNormBackwardOp]("inputs", false),
	"Layernorm":                     nested[*ops.LayerNormOp]("", false),
	"LayernormBackward":             nested[*ops.LayerNormBackwardOp]("", false),
	"RMSNorm":                       nested[*ops.RMSNormOp]("", true),
	"RMSNormBackward":               nested[*ops.RMSNormBackwardOp]("", true),
	"ResampleFwd":                   flat[*ops.ResampleOp](),
	"ResampleBwd":                   flat[*ops.ResampleBackwardOp](),
	"Rope":                          nested[*ops.RopeOp]("", false),
	"Softmax":                       nested[*ops.SoftmaxOp]("", false),
}

const uidSuffix = "_tensor_uid"

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ops.ErrInvalid, fmt.Sprintf(format, args...))
}
