// Package graphjson reads and writes hipDNN's JSON form of a graph.
//
// It writes what upstream's converter writes. It reads that, and the other spellings that upstream's
// tools have used: fields flat or nested, enums in any case or as numbers, and the older key names.
package graphjson

import (
	"fmt"
	"reflect"
	"strings"

	"hipdnn/internal/graph/fields"
	"hipdnn/ops"
)

// dataTypes holds hipDNN's names by number.
var dataTypes = strings.Fields(`unset float half bfloat16 double uint8 int32 int8 fp8_e4m3 fp8_e5m2 fp8_e8m0
	fp4_e2m1 fp6_e2m3 fp6_e3m2 int4 int64 boolean fp8_e4m3_fnuz fp8_e5m2_fnuz`)

// form says how upstream writes a node.
type form struct {
	flat      bool   // tensors stand on the node itself, not under inputs and outputs
	attrib    string // the object that holds the other fields, or "" for the node itself
	omitsNull bool   // upstream's reader would fail on a null here
}

// forms holds the types whose form is not the zero one.
var forms = map[string]form{
	"Pointwise": {attrib: "inputs"}, "Batchnorm": {attrib: "inputs"}, "BatchnormBackward": {attrib: "inputs"},
	"ConvolutionFwd": {attrib: "parameters"}, "ConvolutionBwd": {attrib: "parameters"},
	"ConvolutionWrw": {attrib: "parameters"},
	"RMSNorm":        {omitsNull: true}, "RMSNormBackward": {omitsNull: true},
	"BlockScaleQuantize": {omitsNull: true}, "MoeGroupedMatmul": {omitsNull: true}, "CustomOp": {flat: true},
	"Sdpa": {attrib: "attributes"}, "SdpaBackward": {attrib: "parameters"},
	"Reduction": {flat: true}, "ResampleFwd": {flat: true, omitsNull: true},
	"ResampleBwd": {flat: true, omitsNull: true},
}

const (
	dataKey    = "ext.data"         // ours: a constant's elements in row-major order, as base64
	fixedKey   = "ext.fixed_inputs" // ours: see ops.Graph
	codedValue = "Float8Value"      // whose value is a code

	scaleKey   = "attn_scale_value"
	rsqrtScale = "ext.rsqrt" // ours: 1/sqrt(D), from a writer that does not know D
)

func uidKey(f fields.Field) string {
	if f.Value.Kind() == reflect.Slice {
		return f.Name + "_tensor_uids"
	}
	return f.Name + "_tensor_uid"
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ops.ErrInvalid, fmt.Sprintf(format, args...))
}
