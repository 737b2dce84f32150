package runtime

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"hipdnn/plan"
)

// need is what a buffer must satisfy.
type need struct {
	name             string
	bytes, alignment int
	written, dense   bool
	compact          bool         // it is ragged, so that its buffer may hold fewer bytes
	scalar           *plan.Tensor // if it is passed by value

	position   int
	launches   []int // that use it
	overwrites []int
}

func needsOf(p *plan.Plan) (needs []need) {
	for i, t := range p.Tensors {
		n := need{
			name: fmt.Sprintf("tensor %q", t.Name), alignment: max(t.Alignment, 1), written: t.Output,
			compact: t.Compact(), position: i, overwrites: t.Overwrites,
		}
		if t.ByValue {
			n.scalar = &t
		}
		n.measure(&t)
		needs = append(needs, n)
	}
	for i, l := range p.Launches {
		for _, a := range l.Args {
			if a.Tensor >= 0 {
				needs[a.Tensor].launches = append(needs[a.Tensor].launches, i)
			}
		}
	}
	return needs
}

func (n *need) measure(t *plan.Tensor) {
	n.bytes = t.Bytes()
	n.dense = n.bytes == t.DenseBytes()
	if t.ByValue {
		n.bytes = 0
	}
}

// lifetime returns the first and the last launch that runs and uses a tensor, counted from 1, or zeros. The tensor
// shares its buffer with another, so that a copy between the two does not run.
func (e *Executable) lifetime(n, sharer *need) (first, last int) {
	for _, launch := range n.launches {
		isLeftOut := e.plan.Launches[launch].Copy && slices.Contains(sharer.launches, launch)
		if e.runs(launch) && !isLeftOut {
			first, last = cmp.Or(first, launch+1), launch+1
		}
	}
	return first, last
}

// mayReplace reports whether an input is no longer needed when an output is written.
func (e *Executable) mayReplace(output, input *need) bool {
	written, _ := e.lifetime(output, input)
	_, lastRead := e.lifetime(input, output)
	return written == 0 || lastRead < written || lastRead == written &&
		slices.Contains(output.overwrites, input.position)
}

func workspaceNeed(p *plan.Plan) need {
	return need{
		name: "the workspace", bytes: p.WorkspaceBytes, alignment: plan.WorkspaceAlignment, written: true, dense: true,
	}
}

func (e *Executable) checkBuffers(workspace Buffer, buffers []Buffer) error {
	if len(buffers) != len(e.needs) {
		return fmt.Errorf("%w: the plan takes %d, one for each of its tensors, but got %d",
			ErrBuffer, len(e.needs), len(buffers))
	}
	if e.scratch.bytes > 0 {
		if err := e.scratch.check(workspace); err != nil {
			return err
		}
	}
	for i, b := range buffers {
		n := &e.needs[i]
		if err := n.check(b); err != nil {
			return err
		}
		if err := e.apart(n, b, &e.scratch, workspace); err != nil {
			return err
		}
	}
	return e.checkOverlaps(buffers)
}

// positionLists keeps [Executable.checkOverlaps] from allocating.
var positionLists = sync.Pool{New: func() any { return new([]int) }}

// checkOverlaps sorts the buffers by address, so that each meets only those that start within it.
func (e *Executable) checkOverlaps(buffers []Buffer) error {
	list, _ := positionLists.Get().(*[]int)
	defer positionLists.Put(list)
	*list = (*list)[:0]
	for i := range buffers {
		*list = append(*list, i)
	}
	byAddress := *list
	slices.SortStableFunc(byAddress, func(i, j int) int { return cmp.Compare(buffers[i].Address, buffers[j].Address) })
	for place, i := range byAddress {
		end := buffers[i].Address + e.needs[i].extent(buffers[i])
		for _, j := range byAddress[place+1:] {
			if buffers[j].Address >= end {
				break
			}
			if err := e.checkPair(min(i, j), max(i, j), buffers); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *Executable) checkPair(i, j int, buffers []Buffer) error {
	if !e.needs[i].written {
		i, j = j, i
	}
	if !e.needs[i].written {
		return nil
	}
	return e.apart(&e.needs[i], buffers[i], &e.needs[j], buffers[j])
}

func (n *need) check(b Buffer) error {
	switch t := n.scalar; {
	case t != nil && (b.Bytes == -int(t.Type) || t.Default != nil && b == Buffer{}):
	case t != nil:
		return fmt.Errorf("%w: %s is passed by value; give a runtime.Scalar of type %v", ErrBuffer, n.name, t.Type)
	// Even an empty tensor needs an address. A buffer descriptor may start before it, and below 0 would be malformed.
	case b.Address == 0 || b.Bytes < 0 || b.Bytes < n.bytes && !n.compact:
		return fmt.Errorf("%w: %s needs %d bytes, but its buffer holds %d at %#x",
			ErrBuffer, n.name, n.bytes, b.Bytes, b.Address)
	case b.Address%uintptr(n.alignment) != 0:
		return fmt.Errorf(
			"%w: %s must be aligned to %d bytes, but lies at %#x; move it, or give the tensor a smaller alignment "+
				"in the graph",
			ErrBuffer, n.name, n.alignment, b.Address)
	}
	return nil
}

// extent returns how many bytes of a buffer count as the tensor's. Of an unbounded one, no byte is sure to be.
func (n *need) extent(b Buffer) uintptr {
	switch {
	case !n.compact:
		return uintptr(n.bytes)
	case b.Bytes == Unbounded:
		return 0
	}
	return uintptr(min(n.bytes, b.Bytes))
}

// apart checks that two buffers share no element, unless one may replace the other. Tensors with gaps may interleave.
func (e *Executable) apart(n *need, b Buffer, other *need, o Buffer) error {
	own, others := n.extent(b), other.extent(o)
	overlap := own > 0 && others > 0 && b.Address < o.Address+others && o.Address < b.Address+own
	switch {
	case n == other || !overlap:
		return nil
	case other.written || b.Address != o.Address:
		if n.dense || other.dense || b.Address == o.Address {
			return fmt.Errorf(
				"%w: %s overlaps %s; whatever is written needs memory of its own, or must start where an input does",
				ErrBuffer, n.name, other.name)
		}
	case !e.mayReplace(n, other):
		return fmt.Errorf("%w: %s overlaps %s, which is still needed after that is written; give it memory of its own",
			ErrBuffer, n.name, other.name)
	}
	return nil
}
