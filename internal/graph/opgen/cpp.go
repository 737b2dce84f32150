package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// cppNames says where an operation of the C++ frontend differs from what its description implies, so that it is shaped
// like upstream's.
type cppNames struct {
	Method string // the label by default
	Class  string // without the word Attributes; the node's name by default
	// Takes has the inputs that are parameters, by default the required ones. Gives has the outputs that are returned,
	// by default all.
	Takes, Gives []string
	Setters      map[string][]string // further ones, each with the fields that it sets
}

// cppOperation is an attributes class and its method of the graph.
type cppOperation struct {
	Type, Class, Method string
	Setters             []cppSetter
	// Overloads holds the parameters of each form of the method. They differ in the optional inputs.
	Overloads [][]field
	Gives     []field
}

type cppSetter struct {
	Name, Parameter string
	Fields          []field
}

var cppTypes = map[string]string{
	"int": "int64_t", "int32": "int32_t", "float32": "float", "bool": "bool", "string": "const std::string&",
	"[]int": "const std::vector<int64_t>&", "[]int32": "const std::vector<int32_t>&",
	"[]byte": "const std::vector<uint8_t>&", "Tensor": "Tensor", "[]*Tensor": "std::vector<Tensor>",
	"tensor.Type": "DataType", "PointwiseMode": "PointwiseMode", "ReductionMode": "ReductionMode",
}

// CppName returns an enum's name in C++.
func (e entry) CppName() string { return cmp.Or(e.Cpp.Class, e.Schema, e.Enum) }

// Parameter returns a tensor's name in C++, where some are keywords.
func (f field) Parameter() string {
	if f.Key() == "do" {
		return "d_o"
	}
	return f.Key()
}

func (s spec) cppType(f field) string {
	kind := strings.TrimPrefix(f.GoType(), "*")
	if e, found := s.find(kind); found {
		return e.CppName()
	}
	return cppTypes[kind]
}

// chosenFields returns those with some keys, or if there is no list, those that suit.
func (s spec) chosenFields(e entry, keys []string, suits func(f field) bool) (chosen []field, err error) {
	if keys == nil {
		return slices.DeleteFunc(s.Flat(e), func(f field) bool { return !suits(f) }), nil
	}
	for _, key := range keys {
		f, found := s.fieldOf(e, key)
		if !found {
			return nil, fmt.Errorf("%s has no field %q for C++", e.Node, key)
		}
		chosen = append(chosen, f)
	}
	return chosen, nil
}

// CppOperations describes each node's class and method.
func (s spec) CppOperations() (all []cppOperation, err error) {
	for _, e := range s {
		if e.Node == "" {
			continue
		}
		op, err := s.cppOperation(e)
		if err != nil {
			return nil, err
		}
		all = append(all, op)
	}
	return all, nil
}

func (s spec) cppOperation(e entry) (op cppOperation, err error) {
	bare := entry{Node: cmp.Or(e.Cpp.Class, strings.TrimPrefix(e.Node, "ext."))}
	op = cppOperation{Type: e.Node, Class: bare.Table(),
		Method: cmp.Or(e.Cpp.Method, e.Label, strings.ToLower(bare.Node))}
	for _, f := range s.Flat(e) {
		op.Setters = append(op.Setters, cppSetter{Name: f.Key(), Parameter: s.cppType(f), Fields: []field{f}})
	}
	for _, name := range slices.Sorted(maps.Keys(e.Cpp.Setters)) {
		set, err := s.chosenFields(e, e.Cpp.Setters[name], nil)
		if err != nil || len(set) == 0 {
			return op, cmp.Or(err, fmt.Errorf("the setter %s of %s sets nothing", name, e.Node))
		}
		op.Setters = append(op.Setters, cppSetter{Name: name, Parameter: s.cppType(set[0]), Fields: set})
	}
	takes, err := s.chosenFields(e, e.Cpp.Takes, func(f field) bool { return f.In != "" && !f.Optional })
	if err != nil {
		return op, err
	}
	for count := range len(takes) + 1 {
		if count == len(takes) || takes[count].Optional {
			op.Overloads = append(op.Overloads, takes[:count])
		}
	}
	op.Gives, err = s.chosenFields(e, e.Cpp.Gives, func(f field) bool { return f.Out != "" })
	return op, err
}
