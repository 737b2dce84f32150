package runtime

/*
#cgo noescape drv_run
#cgo nocallback drv_run
#include <stdlib.h>
#include "driver.h"
*/
import "C"

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"hipdnn/plan"
)

// Executable is a plan whose code is loaded on a device.
type Executable struct {
	device    *Device
	plan      *plan.Plan
	needs     []need
	launches  []C.launch
	args      []C.argument
	constants *Memory
	others    []*Executable // the same model at other sizes
	idle      chan *Binding // that Run may use again

	mu      sync.RWMutex
	modules []C.handle // nil once closed
}

// need is what a buffer must satisfy.
type need struct {
	name             string
	bytes, alignment int
	written, dense   bool
	scalar           *plan.Tensor // if it is passed by value
}

// Load loads a plan that was built for the device's architecture. The plan must not change afterwards.
func (d *Device) Load(p *plan.Plan) (*Executable, error) { return d.load(p, nil) }

// load may borrow the constants of an executable that outlives the new one.
func (d *Device) load(p *plan.Plan, lender *Executable) (*Executable, error) {
	if err := d.accepts(p); err != nil {
		return nil, err
	}
	e := &Executable{device: d, plan: p, idle: make(chan *Binding, mostIdle)}
	for _, t := range p.Tensors {
		n := need{fmt.Sprintf("tensor %q", t.Name), t.Bytes(), max(t.Alignment, 1), t.Output, t.Bytes() == t.DenseBytes(), nil}
		if t.ByValue {
			n.bytes, n.scalar = 0, &t
		}
		e.needs = append(e.needs, n)
	}
	for _, code := range p.Modules() {
		var module C.handle
		if err := d.call("load the code", func() *C.char { return C.drv_load(d.c, &module, unsafe.Pointer(&code[0]), C.size_t(len(code))) }); err != nil {
			return nil, errors.Join(err, e.Close())
		}
		e.modules = append(e.modules, module)
	}
	constants, err := e.uploadConstants(lender)
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	for _, l := range p.Launches {
		launch := C.launch{blocks: C.uint(l.Blocks), threads: C.uint(l.Threads), shared: C.uint(l.SharedBytes), args: C.uint(len(l.Args))}
		name := C.CString(l.Kernel)
		err := check("find kernel "+l.Kernel, C.drv_function(d.c, &launch, e.modules[l.Module], name))
		C.free(unsafe.Pointer(name))
		if err != nil {
			return nil, errors.Join(err, e.Close())
		}
		e.launches = append(e.launches, launch)
		for _, a := range l.Args {
			if a.Tensor == plan.Constants {
				a.Offset += int(constants)
			} else if a.Tensor >= 0 && p.Tensors[a.Tensor].Default != nil {
				a.Offset = int(p.Tensors[a.Tensor].Type.Carry(*p.Tensors[a.Tensor].Default))
			}
			e.args = append(e.args, argument(a))
		}
	}
	return e, nil
}

func argument(a plan.Arg) C.argument {
	arg := C.argument{buffer: C.int64_t(a.Tensor), offset: C.int64_t(a.Offset)}
	for i := 0; a.Boxes != nil && i < len(a.Boxes.Dims); i++ {
		arg.dims[i], arg.strides[i], arg.box[i] = C.uint64_t(a.Boxes.Dims[i]), C.uint64_t(a.Boxes.Strides[i]), C.uint(a.Boxes.Box[i])
		arg.rank++
	}
	return arg
}

func (e *Executable) uploadConstants(lender *Executable) (address uintptr, err error) {
	if len(e.plan.Constants) == 0 {
		return 0, nil
	} else if lender != nil && bytes.Equal(lender.plan.Constants, e.plan.Constants) {
		return lender.constants.Address, nil
	}
	if e.constants, err = e.device.Alloc(len(e.plan.Constants)); err != nil {
		return 0, err
	}
	return e.constants.Address, e.device.Upload(e.constants.Buffer, e.plan.Constants)
}

func (d *Device) accepts(p *plan.Plan) error {
	if err := p.Check(); err != nil {
		return err
	}
	if !p.Fits(d.Arch) {
		return fmt.Errorf("%w: the plan is for %s, but %s is a %s; compile for that", plan.ErrNoEntry, p.Arch, d.Name, d.Arch)
	}
	if slices.ContainsFunc(p.Launches, func(l plan.Launch) bool { return len(l.Args) > C.MAX_ARGS }) {
		return fmt.Errorf("a kernel of the plan has more than %d arguments", C.MAX_ARGS)
	}
	return nil
}

// Device returns the device that the code is loaded on.
func (e *Executable) Device() *Device { return e.device }

// Plan returns the plan, which must not be changed.
func (e *Executable) Plan() *plan.Plan { return e.plan }

// Execute queues the plan on a stream, with one buffer for each of its tensors, in order; see [Scalar] for those
// passed by value. It neither allocates nor waits. Runs that may overlap in time need a workspace each.
func (e *Executable) Execute(s Stream, workspace Buffer, buffers ...Buffer) error {
	if err := e.checkBuffers(workspace, buffers); err != nil {
		return err
	}
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.modules == nil {
		return ErrClosed
	}
	return check("launch", C.drv_run(e.device.c, C.handle(s), unsafe.SliceData(e.launches), C.size_t(len(e.launches)),
		unsafe.SliceData(e.args), (*C.buffer)(unsafe.Pointer(unsafe.SliceData(buffers))), C.handle(workspace.Address)))
}

func (e *Executable) checkBuffers(workspace Buffer, buffers []Buffer) error {
	if len(buffers) != len(e.needs) {
		return fmt.Errorf("%w: the plan takes %d, one for each of its tensors, but got %d", ErrBuffer, len(e.needs), len(buffers))
	}
	scratch := need{"the workspace", e.plan.WorkspaceBytes, plan.WorkspaceAlignment, true, true, nil}
	if scratch.bytes > 0 {
		if err := scratch.check(workspace); err != nil {
			return err
		}
	}
	for i, b := range buffers {
		n := &e.needs[i]
		if err := n.check(b); err != nil {
			return err
		}
		if err := n.apart(b, &scratch, workspace); err != nil {
			return err
		}
		for j := 0; n.written && j < len(buffers); j++ {
			if err := n.apart(b, &e.needs[j], buffers[j]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *need) check(b Buffer) error {
	switch t := n.scalar; {
	case t != nil && (b.Bytes == -int(t.Type) || t.Default != nil && b == Buffer{}):
	case t != nil:
		return fmt.Errorf("%w: %s is passed by value; give a runtime.Scalar of type %v", ErrBuffer, n.name, t.Type)
	case b.Address == 0 || b.Bytes < n.bytes:
		return fmt.Errorf("%w: %s needs %d bytes, but its buffer holds %d at %#x", ErrBuffer, n.name, n.bytes, b.Bytes, b.Address)
	case b.Address%uintptr(n.alignment) != 0:
		return fmt.Errorf("%w: %s must be aligned to %d bytes, but lies at %#x; move it, or give the tensor a smaller alignment in the graph",
			ErrBuffer, n.name, n.alignment, b.Address)
	}
	return nil
}

// apart checks that two buffers share no element. Tensors with gaps may interleave.
func (n *need) apart(b Buffer, other *need, o Buffer) error {
	overlap := n.bytes > 0 && other.bytes > 0 && b.Address < o.Address+uintptr(other.bytes) && o.Address < b.Address+uintptr(n.bytes)
	if n != other && overlap && (n.dense || other.dense || b.Address == o.Address) {
		return fmt.Errorf("%w: %s overlaps %s; whatever is written needs memory of its own", ErrBuffer, n.name, other.name)
	}
	return nil
}

// Close unloads the code, which must have finished running. Closing it again does nothing.
func (e *Executable) Close() (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, other := range e.others {
		err = errors.Join(err, other.Close())
	}
	for len(e.idle) > 0 {
		err = errors.Join(err, (<-e.idle).Close())
	}
	for _, module := range e.modules {
		err = errors.Join(err, check("unload the code", C.drv_unload(e.device.c, module)))
	}
	e.modules = nil
	if e.constants != nil {
		err = errors.Join(err, e.constants.Close())
	}
	return err
}
