package ops

import (
	"cmp"
	"fmt"
	"go/token"
	"maps"
	"math"
	"reflect"
	"slices"

	"hipdnn/internal/graph/fields"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// Dim is a size that is given when the graph runs. One compiled program serves all of its values.
type Dim struct {
	Name     string // letters, digits and underscores
	Min, Max int    // both included; Min may be 0
	// Multiple, if it is above 1, is what every value is a multiple of. That allows wider loads, and exact division.
	Multiple int
	// Typical lists values that deserve a schedule of their own. Without any, some are spread over the range.
	Typical []int

	isStride bool // so that it has one typical value, and no input has it as a dim
}

// mostDim keeps a run-time size, and a sum of two, within 32 bits.
const mostDim = 1<<30 - 1

// Dim declares a run-time size from least to most, and returns the int that stands for it among dims, strides and
// positions. See package [dim] for arithmetic on those. Some input must have it as a dim.
func (g *Graph) Dim(name string, least, most int) int {
	return g.Declare(Dim{Name: name, Min: least, Max: most})
}

// Declare is [Graph.Dim] with all the options.
func (g *Graph) Declare(d Dim) int {
	d.Typical = slices.Clone(d.Typical)
	if err := checkDeclarations(append(slices.Clip(g.Dims), d)); err != nil {
		g.fail(err)
		return 1
	}
	g.Dims = append(g.Dims, d)
	return d.Handle()
}

func checkDeclarations(dims []Dim) error {
	for i, d := range dims {
		outside := func(n int) bool { return n < d.Min || n > d.Max }
		switch multiple := max(d.Multiple, 1); {
		case !dim.IsName(d.Name):
			return fmt.Errorf("%w: the dim %q needs a name of a letter and up to 63 letters, digits or underscores",
				ErrInvalid, d.Name)
		case token.IsKeyword(d.Name):
			return fmt.Errorf("%w: the name of a dim cannot be %s, or another keyword of Go", ErrInvalid, d.Name)
		case slices.ContainsFunc(dims[:i], func(other Dim) bool { return other.Name == d.Name }):
			return fmt.Errorf("%w: the dim %s is declared twice", ErrInvalid, d.Name)
		case d.Min < 0 || d.Min > d.Max || d.Max < 1 || d.Max > mostDim:
			return fmt.Errorf("%w: the range of %s, %d..%d, must ascend, from at least 0 to a size below 2^30",
				ErrInvalid, d.Name, d.Min, d.Max)
		case d.Multiple < 0 || d.Min%multiple != 0 || d.Max%multiple != 0:
			return fmt.Errorf("%w: the ends of %s, %d and %d, must be multiples of %d",
				ErrInvalid, d.Name, d.Min, d.Max, d.Multiple)
		case slices.ContainsFunc(d.Typical, outside):
			return fmt.Errorf("%w: the typical values of %s, %v, must lie in %d..%d",
				ErrInvalid, d.Name, d.Typical, d.Min, d.Max)
		}
	}
	return nil
}

// Symbol returns the dim divided by its Multiple, which is what expressions are written in.
func (d Dim) Symbol() index.Dim {
	multiple := max(d.Multiple, 1)
	least, most, name := d.Min/multiple, d.Max/multiple, d.Name
	if multiple > 1 {
		name = fmt.Sprintf("_%s_over_%d", name, multiple)
	}
	if d.isStride {
		return index.Symbol(name, least, most, d.Typical[0]/multiple|1)
	}
	// Fusion and layouts are decided once, for a size at which they matter. It is odd, so that no stride seems aligned.
	const share = 4
	return index.Symbol(name, least, most, max(most/share, 2)|1)
}

// Handle returns the int that stands for the dim.
func (d Dim) Handle() int { return dim.Of(d.Symbol().Mul(max(d.Multiple, 1))) }

// Range returns the values that the dim may have.
func (d Dim) Range() dim.Range {
	return dim.Range{Name: d.Name, Min: d.Min, Max: d.Max, Multiple: d.Multiple}
}

// DimValue returns an i32 scalar that holds a dim, such as a sequence's length.
func (g *Graph) DimValue(n int) *Tensor {
	return build(&AddDimOp{X: g.Scalar(0).As(tensor.I32), Value: n})
}

func (a *AddDimOp) infer() error {
	if dim.Expr(a.Value).Wide() {
		return fmt.Errorf("%w: %s may not fit in 32 bits", ErrUnsupported, dim.String(a.Value))
	}
	return cmp.Or(checkIndices(a.X), a.Y.setDims(a.X.shape()))
}

func (a *AddDimOp) lower(l *lowering) {
	f := formula{l.Func, l.workType(a.X), a.X.shape()}
	l.write(a.Y, f.add(l.Cast(l.read(a.X), f.kind), f.size(dim.Expr(a.Value))))
}

// size returns a dim's value at every element.
func (f formula) size(d index.Dim) *ir.Node {
	const lowBits = 1 << 20
	if k, isConst := d.Constant(); isConst {
		return f.num(float64(k))
	} else if d.Wide() {
		return f.add(f.scale(f.size(d.Div(lowBits).Min(index.Const(math.MaxInt32))), lowBits), f.size(d.Mod(lowBits)))
	}
	return f.Cast(f.Index(f.dims, d), f.kind)
}

func (t *Tensor) shape() []index.Dim { return dim.Exprs(t.Dims) }

func (t *Tensor) count() index.Dim { return index.Product(t.shape()) }

// IsStatic reports whether none of the tensor's dims and strides depends on a run-time size.
func (t *Tensor) IsStatic() bool { return !dim.IsSymbolic(t.Dims...) && !dim.IsSymbolic(t.Strides...) }

// UsesSizes reports whether any of the node's tensors or attributes depends on a run-time size.
func (n *Node) UsesSizes() bool {
	for _, f := range fields.Of(n.Op) {
		switch v := f.Value.Interface().(type) {
		case int:
			if dim.IsSymbolic(v) {
				return true
			}
		case []int:
			if dim.IsSymbolic(v...) {
				return true
			}
		}
	}
	return slices.ContainsFunc(slices.Concat(n.Inputs(), n.Outputs()), func(t *Tensor) bool { return !t.IsStatic() })
}

// needStatic refuses dims that an operation must know when it is compiled.
func needStatic(what string, dims ...index.Dim) error {
	if !index.AllConst(dims...) {
		return fmt.Errorf("%w: %s cannot depend on run-time sizes, as %v does", ErrUnsupported, what, dims)
	}
	return nil
}

// eachSize calls visit with every int of the graph that may stand for a run-time size. It first gives each list of a
// node its own memory, which a clone otherwise shares.
func (g *Graph) eachSize(visit func(n *int)) {
	all := func(list []int) {
		for i := range list {
			visit(&list[i])
		}
	}
	for _, t := range g.Tensors {
		all(t.Dims)
		all(t.Strides)
	}
	for _, n := range g.Nodes {
		for _, f := range fields.Of(n.Op) {
			switch v := f.Value.Addr().Interface().(type) {
			case *int:
				visit(v)
			case *[]int:
				f.Value.Set(reflect.ValueOf(slices.Clone(*v)))
				all(*v)
			}
		}
	}
}

// MapSizes returns a copy of the graph with every dim, stride and integer attribute passed through a function.
func (g *Graph) MapSizes(replace func(n int) int) (*Graph, error) {
	out, err := g.clone()
	if err == nil {
		out.eachSize(func(n *int) { *n = replace(*n) })
	}
	return out, err
}

// At returns the finalized graph that g is when each of its dims has a value. Its tensors may be empty.
func (g *Graph) At(sizes map[string]int) (*Graph, error) {
	if g == nil || len(g.Dims) == 0 {
		return g.Finalize()
	}
	values := map[index.Dim]index.Dim{}
	for _, d := range g.Dims {
		value, given := sizes[d.Name]
		if !given {
			return nil, fmt.Errorf("%w: the dim %s needs a value from %d to %d", ErrShape, d.Name, d.Min, d.Max)
		} else if err := d.Range().Check(value); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrShape, err)
		}
		values[d.Symbol()] = index.Const(value / max(d.Multiple, 1))
	}
	g, err := g.Finalize()
	if err != nil {
		return nil, err
	}
	ports := map[*Tensor]bool{}
	for _, p := range g.Ports() {
		ports[p.Tensor] = true
	}
	out, err := g.MapSizes(func(n int) int { return dim.Of(dim.Expr(n).Resize(values)) })
	if err != nil {
		return nil, err
	}
	for i, t := range g.Tensors {
		out.Tensors[i].isPort = ports[t]
	}
	out.Dims, out.mayBeEmpty, out.declared = nil, true, nil
	if sizes := maps.Clone(sizes); g.AsWritten != nil {
		out.AsWritten = func() (*Graph, error) {
			written, err := g.AsWritten()
			if err != nil {
				return nil, err
			}
			return written.At(sizes)
		}
	}
	return out.Finalize()
}

// For is [Graph.At] for the sizes that some inputs show.
func (g *Graph) For(inputs map[string]*tensor.Array) (*Graph, error) {
	g, err := g.Finalize()
	if err != nil || len(g.Dims) == 0 {
		return g, err
	}
	sizes := map[string]int{}
	for _, d := range g.Dims {
		var seen []dim.Sighting
		for _, p := range g.Ports() {
			for axis, n := range p.Dims {
				if a := inputs[p.Key]; !p.Output && n == d.Handle() && a != nil && len(a.Dims) == len(p.Dims) {
					seen = append(seen, dim.Sighting{Input: p.Key, Axis: axis, Length: a.Dims[axis]})
				}
			}
		}
		if sizes[d.Name], err = d.Range().Agree(seen); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrShape, err)
		}
	}
	return g.At(sizes)
}

// readForShapes returns the inputs that no node uses, but that are the only ones to show a run-time size.
func (g *Graph) readForShapes(written, used map[*Tensor]bool) (inputs []*Tensor) {
	for _, d := range g.Dims {
		shows := func(t *Tensor) bool { return !t.Virtual && !written[t] && slices.Contains(t.Dims, d.Handle()) }
		isShown := slices.ContainsFunc(g.Tensors, func(t *Tensor) bool { return used[t] && shows(t) })
		if i := slices.IndexFunc(g.Tensors, shows); i >= 0 && !isShown && g.declared == nil {
			inputs = append(inputs, g.Tensors[i])
		}
	}
	return inputs
}

// checkSymbols requires that each run-time size is declared, and that an input shows it. It drops the dims that have
// only one value or are not used.
func (g *Graph) checkSymbols() error {
	if err := checkDeclarations(g.Dims); err != nil {
		return err
	}
	var used []index.Dim
	g.eachSize(func(n *int) { used = dim.Expr(*n).Symbols(used) })
	g.Dims = slices.DeleteFunc(slices.Clone(g.Dims), func(d Dim) bool { return !slices.Contains(used, d.Symbol()) })
	for _, s := range used {
		i := slices.IndexFunc(g.Dims, func(d Dim) bool { return d.Symbol() == s })
		if i < 0 {
			return fmt.Errorf("%w: the dim %v is not one that this graph has declared", ErrInvalid, s)
		}
		shows := func(p Port) bool { return !p.Output && slices.Contains(p.Dims, g.Dims[i].Handle()) }
		if g.declared == nil && !slices.ContainsFunc(g.Ports(), shows) {
			return fmt.Errorf("%w: no input has %s itself as a dim, so a run could not tell its value",
				ErrInvalid, g.Dims[i].Name)
		}
	}
	return nil
}
