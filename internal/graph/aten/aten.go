// Package aten turns graphs of PyTorch's ATen operators into ours, for the back end of torch.compile.
//
// PyTorch has already inferred the type and the dims of every result. An operator here must arrive at the same dims,
// and must read every argument that it is given, or else it is refused and runs in PyTorch.
package aten

import (
	"fmt"
	"maps"
	"slices"

	"hipdnn/internal/graph/compose"
	"hipdnn/internal/graph/optimize"
	"hipdnn/ops"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// The ports that a graph may have beside those of its source and [compose.SeedPort].
const (
	// validPort is one boolean, which says that no index was out of range.
	validPort = "hipdnn.valid"
	// sizePort, before a size's name, has that size as its length, since every size must be a dim of an input. Nothing
	// reads its memory.
	sizePort = "hipdnn.size."
)

// Source is a graph as python/hipdnn_go/torch/_source.py writes it.
type Source struct {
	Name    string            `json:"name"`
	Sizes   []Size            `json:"sizes"`
	Tensors map[string]Tensor `json:"tensors"`
	Nodes   []Node            `json:"nodes"` // a tensor that none of them writes is an input
	Outputs []Output          `json:"outputs"`
}

// Size is one of PyTorch's symbols, with the value that it has now and the bounds that its guards keep.
type Size struct {
	Name  string `json:"name"`
	Value int    `json:"value"`
	Min   int    `json:"min"`
	Max   int    `json:"max"`
}

// Tensor has its dims and strides as arithmetic on the sizes.
type Tensor struct {
	Type    string   `json:"type"`
	Dims    []string `json:"dims"`
	Strides []string `json:"strides"`
	ByValue bool     `json:"by_value"` // a scalar in the host's memory
}

// Node applies an operator, such as aten.add, to arguments under the names that its schema gives them.
type Node struct {
	Name      string               `json:"name"`
	Operator  string               `json:"operator"`
	Arguments map[string]*Argument `json:"arguments"`
	Results   []string             `json:"results"` // "" for None
	// OperandType is the type that a comparison's operands are promoted to.
	OperandType string `json:"operand_type"`
}

// Argument has one of its fields. None is a nil argument.
type Argument struct {
	Tensor  string      `json:"tensor"`
	Integer string      `json:"integer"` // arithmetic on the sizes; a boolean is 0 or 1
	Real    string      `json:"real"`    // as text, since JSON has no infinity
	Text    string      `json:"text"`
	List    []*Argument `json:"list"`
}

// Output names a result that needs a buffer.
type Output struct {
	Tensor   string `json:"tensor"`
	Replaces string `json:"replaces"` // an input that it is written over, if any

	isPacked bool // whatever its strides are, which for a view may overlap
}

// An operator adds a node to the graph, and returns its results. Those that PyTorch gives as None may be nil.
type operator func(n *node) []*compose.Value

// single makes an operator of a function that has one result.
func single(f func(n *node) *compose.Value) operator {
	return func(n *node) []*compose.Value { return []*compose.Value{f(n)} }
}

var operators = func() map[string]operator {
	all := map[string]operator{}
	for _, family := range []map[string]operator{
		arithmetic, functions, comparisons, moves, makers, reductions, lookups, products, norms, pools, randoms,
	} {
		maps.Copy(all, family)
	}
	return all
}()

// Operators lists those that the package knows.
func Operators() []string { return slices.Sorted(maps.Keys(operators)) }

// Refusals tries each node on its own, at the sizes' present values. It returns why, for each that is refused.
func (s *Source) Refusals() map[string]string {
	reasons := map[string]string{}
	for _, n := range s.Nodes {
		alone := Source{Sizes: s.Sizes, Tensors: s.Tensors, Nodes: []Node{n}}
		for _, name := range n.Results {
			if name != "" {
				alone.Outputs = append(alone.Outputs, Output{Tensor: name, isPacked: true})
			}
		}
		if err := alone.check(nil); err != nil {
			reasons[n.Name] = err.Error()
		}
	}
	return reasons
}

// Graph returns the source as a finalized graph, in which each size has as wide a range as the operators allow.
func (s *Source) Graph() (g *ops.Graph, err error) {
	defer compose.Catch(&err, nil)
	values := map[string]int{}
	for _, size := range s.Sizes {
		if size.Value > 0 && size.Min < size.Max {
			values[size.Name] = size.Value
		}
	}
	var ranges []ops.Dim
	if len(values) > 0 {
		ranges = compose.Widen(nil, values, func(ranges []ops.Dim) bool { return s.check(ranges) == nil })
	}
	if g, err = s.convert(ranges); err != nil {
		return nil, err
	}
	return optimize.Run(g, 0, &optimize.Pool{})
}

func (s *Source) check(ranges []ops.Dim) error {
	g, err := s.convert(ranges)
	if err != nil || !slices.ContainsFunc(g.Ports(), func(p ops.Port) bool { return p.Output }) {
		return err
	}
	_, err = optimize.Prune(g)
	return err
}

// converter makes the graph of a source.
type converter struct {
	*compose.Builder
	source *Source
	sizes  map[string]index.Dim
	values map[string]*compose.Value
	inputs map[string]*ops.Tensor
	valid  *compose.Value // whether all indices so far are in range, if there are any
}

// convert gives the sizes that have no range their present values.
func (s *Source) convert(ranges []ops.Dim) (g *ops.Graph, err error) {
	c := &converter{
		Builder: compose.NewBuilder(s.Name, nil), source: s, sizes: map[string]index.Dim{},
		values: map[string]*compose.Value{}, inputs: map[string]*ops.Tensor{},
	}
	where := ""
	defer compose.Catch(&err, func() string { return where })
	for _, size := range s.Sizes {
		c.declare(size, ranges)
	}
	for _, n := range s.Nodes {
		if len(s.Nodes) > 1 {
			where = fmt.Sprintf("node %s (%s)", n.Name, n.Operator)
		}
		c.apply(n)
	}
	where = ""
	for _, output := range s.Outputs {
		c.output(output)
	}
	if c.valid != nil {
		c.valid.Output(validPort)
	}
	c.Check()
	return c.Graph, nil
}

func (c *converter) declare(size Size, ranges []ops.Dim) {
	c.sizes[size.Name] = index.Const(size.Value)
	i := slices.IndexFunc(ranges, func(r ops.Dim) bool { return r.Name == size.Name })
	if i < 0 {
		return
	}
	r := ranges[i]
	step := max(r.Multiple, 1)
	r.Min, r.Max = (max(r.Min, size.Min)+step-1)/step*step, min(r.Max, size.Max)/step*step
	if r.Min >= r.Max {
		return
	}
	r.Typical = slices.Clone(r.Typical)
	for j, typical := range r.Typical {
		r.Typical[j] = min(max(typical, r.Min), r.Max)
	}
	length := c.Graph.Declare(r)
	c.Check()
	c.sizes[size.Name] = dim.Expr(length)
	c.Input(sizePort+size.Name, compose.Bool, []int{length}, 0)
}

// value returns a tensor that a node has written, or else declares it as an input.
func (c *converter) value(name string) *compose.Value {
	if c.values[name] == nil {
		t, first := c.described(name), len(c.Graph.Tensors)
		c.values[name] = c.Input(name, kindOf(t.Type), c.lengths(t.Dims), c.lengths(t.Strides)...)
		if !c.values[name].IsEmpty() {
			c.inputs[name] = c.Graph.Tensors[first]
			c.inputs[name].ByValue = t.ByValue
		}
	}
	return c.values[name]
}

func (c *converter) output(o Output) {
	v := c.value(o.Tensor)
	if v.IsEmpty() {
		return
	}
	strides := c.lengths(c.described(o.Tensor).Strides)
	if o.isPacked {
		strides = nil
	}
	t := v.Output(o.Tensor, strides...)
	if o.Replaces != "" {
		c.value(o.Replaces)
		t.Replacing(c.inputs[o.Replaces])
	}
}

func (c *converter) described(name string) Tensor {
	t, found := c.source.Tensors[name]
	compose.Need(found, "no tensor is called %q", name)
	return t
}

func (c *converter) length(text string) int {
	e, err := index.ParseDim(text, c.sizes)
	if err != nil {
		compose.Refuse(ops.ErrUnsupported, "the size %s", text)
	}
	return dim.Of(e)
}

func (c *converter) lengths(texts []string) []int {
	all := make([]int, len(texts))
	for i, text := range texts {
		all[i] = c.length(text)
	}
	return all
}

// The 8-bit floats are left out, since we saturate where PyTorch converts to NaN.
var kinds = map[string]compose.Kind{
	"float16": compose.Float16, "bfloat16": compose.BFloat16, "float32": compose.Float, "float64": compose.Double,
	"int8": compose.Int8, "uint8": compose.Uint8, "int16": compose.Int16, "int32": compose.Int32,
	"int64": compose.Int64, "bool": compose.Bool,
}

func kindOf(name string) compose.Kind {
	k, known := kinds[name]
	if !known {
		compose.Refuse(ops.ErrUnsupported, "the type %s", name)
	}
	return k
}
