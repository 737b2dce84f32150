// Package nodetype maps between operations and the names and numbers that hipDNN's files give them.
package nodetype

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"hipdnn/ops"
)

// Type is one kind of node.
type Type struct {
	Name string        // without the word Attributes
	op   ops.Operation // a nil pointer of its type, or nil if it is not supported
}

func of[T ops.Operation](name string) Type { return Type{name, *new(T)} }

// Of returns an operation's type and its number, which is 0 if it has none.
func Of(op ops.Operation) (t Type, number int) {
	all := slices.Concat(Upstream, Unnumbered, Extensions)
	number = slices.IndexFunc(all, func(t Type) bool { return reflect.TypeOf(t.op) == reflect.TypeOf(op) })
	t = all[number]
	if number >= len(Upstream) {
		number = 0
	}
	return t, number
}

// IsOurs reports whether hipDNN lacks this type.
func (t Type) IsOurs() bool { return slices.Contains(Extensions, t) }

// Supported reports whether there is an operation of this type.
func (t Type) Supported() bool { return t.op != nil }

// New returns an empty operation of this type.
func (t Type) New() (ops.Operation, error) {
	if t.Supported() {
		op, _ := reflect.TypeAssert[ops.Operation](reflect.New(reflect.TypeOf(t.op).Elem()))
		return op, nil
	}
	var names []string
	for _, other := range Upstream {
		if other.Supported() {
			names = append(names, other.Name)
		}
	}
	slices.Sort(names)
	if t == Upstream[0] {
		return nil, fmt.Errorf("%w: the node needs a type; choose from %s", ops.ErrInvalid, strings.Join(names, ", "))
	}
	return nil, fmt.Errorf("%w: the operation %s; the supported ones are %s",
		ops.ErrUnsupported, t.Name, strings.Join(names, ", "))
}

// Descriptor is a type of node as hipDNN's C interface builds it.
type Descriptor struct {
	Type
	Fields map[int]string // the name of the field that each attribute sets, or [ComputeTypeKey]
}

// ComputeTypeKey stands for the node's compute type, which is no field of its operation.
const ComputeTypeKey = "compute_data_type"

// UIDs returns the numbers by which files refer to tensors.
func UIDs(tensors []*ops.Tensor) []int {
	uids := make([]int, len(tensors))
	for i, t := range tensors {
		uids[i] = int(t.UID)
	}
	return uids
}
