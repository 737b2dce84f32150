package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// entry is an enum, a struct of fields that others embed, or an operation.
type entry struct {
	Enum, Struct string
	Doc          string

	Schema string // an enum's name there, if it differs
	Values []struct{ Name, Text, Note string }

	Node    string // hipDNN's name without Attributes, or ours after ext.
	Number  int    // in hipDNN's union, if it has one there
	Label   string // for messages; without it, String is written by hand
	Fields  []field
	Builder *struct {
		Name, Doc string
		Takes     []string // each a parameter and its field
	}
	Example string // fields of a Go literal, in which in(dims...) makes an input of the graph g

	Cpp cppNames
	// Descriptor and Attributes are the node's in hipDNN's C interface. The latter are found by the keys of its fields.
	Descriptor enumerator
	Attributes map[string]enumerator
}

type field struct {
	Name, In, Out, Attr, Embed string
	Type                       string // in Go; *Tensor by default
	Optional                   bool
	Default                    string // of a pointer
	Doc, Note                  string
}

func (f field) GoType() string { return cmp.Or(f.Type, "*Tensor") }

// Key returns the field's name in hipDNN's files.
func (f field) Key() string { return f.In + f.Out + f.Attr }

func (f field) Tag() string {
	kind := "out"
	if f.In != "" {
		kind = "in"
	}
	if f.Attr != "" {
		kind = "attr"
	}
	optional := ""
	if f.Optional {
		optional = ",optional"
	}
	return fmt.Sprintf("`%s:%q`", kind, f.Key()+optional)
}

type spec []entry

func (s spec) find(name string) (entry, bool) {
	i := slices.IndexFunc(s, func(e entry) bool { return e.Enum+e.Struct == name })
	if i < 0 {
		return entry{}, false
	}
	return s[i], true
}

// Flat returns an entry's fields, with those that it embeds.
func (s spec) Flat(e entry) (all []field) {
	for _, f := range e.Fields {
		if inner, ok := s.find(f.Embed); ok && f.Embed != "" {
			all = append(all, inner.Fields...)
		} else {
			all = append(all, f)
		}
	}
	return all
}

func (s spec) fieldOf(e entry, key string) (field, bool) {
	all := s.Flat(e)
	if i := slices.IndexFunc(all, func(f field) bool { return f.Key() == key }); i >= 0 {
		return all[i], true
	}
	return field{}, false
}

// Numbered returns hipDNN's nodes in the order of its union.
func (s spec) Numbered() spec {
	nodes := slices.DeleteFunc(slices.Clone(s), func(e entry) bool { return e.Number == 0 })
	slices.SortFunc(nodes, func(a, b entry) int { return a.Number - b.Number })
	return nodes
}

// IsOurs reports whether a node is one that hipDNN lacks.
func (e entry) IsOurs() bool { return strings.HasPrefix(e.Node, "ext.") }

// Table returns the name of a node's table.
func (e entry) Table() string {
	name, extended := strings.CutSuffix(e.Node, "VarianceExt")
	suffix := ""
	if extended {
		suffix = "VarianceExt"
	}
	return name + "Attributes" + suffix
}

var schemaTypes = map[string]string{
	"int": "long", "int32": "int", "float32": "float", "bool": "bool", "string": "string", "[]int": "[long]",
	"[]int32": "[int]", "[]byte": "[ubyte]",
	// These three are written by hand.
	"tensor.Type": "DataType", "PointwiseMode": "PointwiseMode", "ReductionMode": "ReductionMode",
}

// Declaration returns a field as the schema has it.
func (s spec) Declaration(f field) (string, error) {
	kind, pointer := strings.CutPrefix(f.GoType(), "*")
	switch {
	case f.Attr == "" && kind == "[]*Tensor":
		return f.In + f.Out + "_tensor_uids: [long]", nil
	case f.Attr == "" && kind == "Tensor":
		nullable := ""
		if f.Optional {
			nullable = " = null"
		}
		return f.In + f.Out + "_tensor_uid: long" + nullable, nil
	}
	name := schemaTypes[kind]
	if e, ok := s.find(kind); ok && e.Enum != "" {
		name = cmp.Or(e.Schema, e.Enum)
	}
	if name == "" || f.Attr == "" {
		return "", fmt.Errorf("%s cannot have the type %s", f.Name, f.GoType())
	} else if pointer {
		name += " = " + cmp.Or(f.Default, "null")
	}
	return f.Attr + ": " + name, nil
}

// Signature returns the parameters of an entry's builder, the fields that they set, and the field that it returns.
func (s spec) Signature(e entry) (parts [3]string, err error) {
	var parameters, settings []string
	for _, pair := range e.Builder.Takes {
		parameter, name, _ := strings.Cut(pair, " ")
		i := slices.IndexFunc(e.Fields, func(f field) bool { return f.Name+f.Embed == name })
		if i < 0 {
			return parts, fmt.Errorf("the builder takes %q, which must be a parameter's name and a field's", pair)
		}
		kind := cmp.Or(e.Fields[i].Embed, e.Fields[i].GoType())
		if last := len(parameters) - 1; last >= 0 {
			parameters[last] = strings.TrimSuffix(parameters[last], " "+kind)
		}
		parameters = append(parameters, parameter+" "+kind)
		if strings.HasPrefix(kind, "[]") {
			parameter = "append(" + kind + "(nil), " + parameter + "...)"
		}
		settings = append(settings, name+": "+parameter)
	}
	result := slices.IndexFunc(e.Fields, func(f field) bool { return f.Out != "" })
	if result < 0 {
		return parts, errors.New("a builder needs an output to return")
	}
	return [3]string{strings.Join(parameters, ", "), strings.Join(settings, ", "), e.Fields[result].Name}, nil
}

func readSpec(dir string) (s spec, err error) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if len(paths) == 0 {
		return nil, fmt.Errorf("there is no description in %s", dir)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var entries spec
		decoder := yaml.NewDecoder(bytes.NewReader(data))
		decoder.KnownFields(true)
		if err := decoder.Decode(&entries); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		s = append(s, entries...)
	}
	for i, e := range s {
		if problem := s.check(e, s[:i]); problem != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", cmp.Or(e.Enum+e.Struct, e.Node), problem))
		}
	}
	return s, err
}

var (
	word     = regexp.MustCompile(`^(ext\.)?\w+$`)
	constant = regexp.MustCompile(`^[\w.+-]+$`)
)

func (s spec) check(e entry, earlier spec) error {
	name := e.Enum + e.Struct
	_, taken := earlier.find(name)
	switch {
	case name != "" && (taken || !token.IsIdentifier(name)), e.Enum != "" && e.Struct != "", name+e.Node == "":
		return errors.New("an entry needs one name of its own, as an enum, a struct or a node")
	case e.Node != "" && (!word.MatchString(e.Node) || e.Struct == ""):
		return errors.New("a node needs a name of one word, and a struct")
	case e.Number < 0 || e.Number > 255 || e.Number != 0 && e.IsOurs():
		return errors.New("a node may have a number from 1 to 255, unless its name starts with ext")
	case slices.ContainsFunc(earlier,
		func(o entry) bool { return e.Number != 0 && o.Number == e.Number || e.Node != "" && o.Node == e.Node }):
		return errors.New("its node's name or number is taken")
	}
	for _, f := range s.Flat(e) {
		if key := f.Key(); !token.IsIdentifier(f.Name) || !word.MatchString(key) ||
			key != cmp.Or(f.In, f.Out, f.Attr) {
			return fmt.Errorf(
				"the field %q needs a name and one of in, out and attr, or must embed a struct that is described",
				f.Name+f.Embed)
		} else if f.Default != "" &&
			(!constant.MatchString(f.Default) || f.Attr == "" || f.GoType()[0] != '*' || !f.Optional) {
			return fmt.Errorf("%s: a default is a constant, for an optional attribute whose type is a pointer", f.Name)
		} else if _, err := s.Declaration(f); err != nil {
			return err
		}
	}
	return s.checkDescriptor(e)
}
