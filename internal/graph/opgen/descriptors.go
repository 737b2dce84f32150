package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
)

// enumerator is a member of one of hipDNN's C enums, without the prefix that they all share.
type enumerator struct {
	Name   string
	Number int
}

var enumeratorText = regexp.MustCompile(`^([A-Z0-9_]+) = ([1-9]\d{0,5})$`)

// UnmarshalText reads the form "NAME = 15".
func (e *enumerator) UnmarshalText(text []byte) (err error) {
	parts := enumeratorText.FindStringSubmatch(string(text))
	if parts == nil {
		return fmt.Errorf("%q must have the form NAME = 15", text)
	}
	e.Name = parts[1]
	e.Number, err = strconv.Atoi(parts[2])
	return err
}

// computeTypeKey stands among a descriptor's attributes for what every node has beside its fields.
const computeTypeKey = "compute_data_type"

// Descriptors returns the nodes that the C library builds from descriptors, by their numbers.
func (s spec) Descriptors() spec {
	nodes := slices.DeleteFunc(slices.Clone(s), func(e entry) bool { return e.Descriptor.Number == 0 })
	slices.SortFunc(nodes, func(a, b entry) int { return a.Descriptor.Number - b.Descriptor.Number })
	return nodes
}

// AttributeNames returns those of all the descriptors in order, each once.
func (s spec) AttributeNames() (all []enumerator) {
	for _, e := range s {
		all = slices.AppendSeq(all, maps.Values(e.Attributes))
	}
	slices.SortFunc(all, func(a, b enumerator) int { return cmp.Or(a.Number-b.Number, cmp.Compare(a.Name, b.Name)) })
	return slices.Compact(all)
}

func (s spec) checkDescriptor(e entry) error {
	names := s.AttributeNames()
	for key, a := range e.Attributes {
		if _, found := s.fieldOf(e, key); !found && key != computeTypeKey {
			return fmt.Errorf("the attribute %s is for %q, which is no field", a.Name, key)
		}
		if slices.ContainsFunc(names, func(o enumerator) bool { return (o.Name == a.Name) != (o.Number == a.Number) }) {
			return fmt.Errorf("the name or the number of the attribute %s is taken", a.Name)
		}
	}
	for _, f := range s.Flat(e) {
		if _, found := e.Attributes[f.Key()]; !found && !f.Optional && e.Descriptor.Number != 0 {
			return fmt.Errorf("the descriptor needs an attribute for %q", f.Key())
		}
	}
	return nil
}
