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
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"unsafe"

	"hipdnn/internal/base/num"
	"hipdnn/plan"
	"hipdnn/tensor"
)

// Executable is a plan whose code is loaded on a device.
type Executable struct {
	*loaded
	plan     *plan.Plan
	needs    []need
	scratch  need // of the workspace
	launches []C.launch
	args     []C.argument
	others   []*Executable // the same model, compiled for other sizes

	frames chan *frame // for [Executable.ExecuteSizes]
	values []int       // if this is a frame's, whose launches and args refer to them
	sizes  []int       // if this comes from [Executable.At]
}

// loaded is what an executable with run-time sizes shares with those that [Executable.At] makes of it.
type loaded struct {
	device    *Device
	functions map[string]C.handle
	constants *Memory // nil if they are borrowed
	// constantsAddress is where they lie in either case.
	constantsAddress uintptr
	idle             idleBindings

	mu      sync.RWMutex
	modules []module // nil once closed
}

// module is a code object that is loaded on a device.
type module struct {
	handle C.handle
	// image is a copy of the code on the C heap. HIP reads it for as long as the module lasts. ROCm 6 would also
	// open the file behind a mapped plan again, and fail if that is gone or its path has a space.
	image unsafe.Pointer
}

func (d *Device) loadModule(code []byte) (module, error) {
	var handle C.handle
	image := C.CBytes(code)
	err := d.call("load the code", func() *C.char { return C.drv_load(d.c, &handle, image, C.size_t(len(code))) })
	if err != nil {
		C.free(image)
	}
	return module{handle, image}, err
}

func (d *Device) unloadModule(m module) error {
	err := check("unload the code", C.drv_unload(d.c, m.handle))
	if err == nil {
		C.free(m.image)
	}
	return err
}

// Load loads a plan that was built for the device's architecture. The plan must not change afterwards.
func (d *Device) Load(p *plan.Plan) (*Executable, error) { return d.load(p, nil) }

// load may borrow the constants of an executable that outlives the new one.
func (d *Device) load(p *plan.Plan, lender *Executable) (*Executable, error) {
	if err := d.accepts(p); err != nil {
		return nil, err
	}
	e := &Executable{loaded: &loaded{device: d, functions: map[string]C.handle{}}, plan: p}
	for _, code := range p.Modules() {
		module, err := d.loadModule(code)
		if err != nil {
			return nil, errors.Join(err, e.Close())
		}
		e.modules = append(e.modules, module)
	}
	var err error
	if e.constantsAddress, err = e.uploadConstants(lender); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	for _, l := range p.Launches {
		launch, name := C.launch{shared: C.uint(l.SharedBytes)}, C.CString(l.Kernel)
		err := check("find kernel "+l.Kernel, C.drv_function(d.c, &launch, e.modules[l.Module].handle, name))
		C.free(unsafe.Pointer(name))
		if err != nil {
			return nil, errors.Join(err, e.Close())
		}
		e.functions[l.Kernel] = launch.function
	}
	e = e.executable(p)
	if len(p.Dims) > 0 {
		e.frames = make(chan *frame, mostFrames)
		e.frames <- e.newFrame()
	}
	return e, nil
}

// executable puts a plan's launches into the form that the driver takes. With run-time sizes, the numbers that depend
// on those are formulas.
func (c *loaded) executable(p *plan.Plan) *Executable {
	e := &Executable{loaded: c, plan: p, needs: needsOf(p), scratch: workspaceNeed(p)}
	written := p
	if len(p.Dims) > 0 {
		written = p.Template()
	}
	for i, l := range written.Launches {
		e.launches = append(e.launches, C.launch{
			function: c.functions[l.Kernel], blocks: C.uint(l.Blocks), threads: C.uint(l.Threads),
			shared: C.uint(l.SharedBytes), args: C.uint(len(l.Args)), is_copy: C.uint(num.Bit(l.Copy)),
			is_dependent: C.uint(num.Bit(l.Dependent)),
		})
		for j, a := range l.Args {
			// An offset into the constants or into a tensor is the same at every size.
			offsetVaries := len(p.Dims) > 0 && a.Tensor < 0 && a.Tensor != plan.Constants
			if !offsetVaries {
				a.Offset = c.fixedOffset(p, p.Launches[i].Args[j])
			}
			arg := argument(p, a)
			arg.offset_varies, arg.map_varies = C.uint(num.Bit(offsetVaries)), C.uint(num.Bit(len(p.Dims) > 0))
			e.args = append(e.args, arg)
		}
	}
	return e
}

// fixedOffset adds the address of the constants to an offset into them. A scalar's offset is its default.
func (c *loaded) fixedOffset(p *plan.Plan, a plan.Arg) int {
	if a.Tensor == plan.Constants {
		return a.Offset + int(c.constantsAddress)
	} else if a.Tensor >= 0 && p.Tensors[a.Tensor].Default != nil {
		return int(p.Tensors[a.Tensor].Type.Carry(*p.Tensors[a.Tensor].Default))
	}
	return a.Offset
}

func argument(p *plan.Plan, a plan.Arg) C.argument {
	arg := C.argument{buffer: C.int64_t(a.Tensor), offset: C.int64_t(a.Offset)}
	if a.Rows {
		span, pitch := p.Tensors[a.Tensor].Row()
		arg.span, arg.pitch = C.int64_t(span), C.int64_t(pitch)
	}
	if m := a.TensorMap; m != nil {
		arg.rank = C.uint(len(m.Dims))
		for i := range m.Dims {
			arg.dims[i], arg.strides[i], arg.box[i] = C.uint64_t(m.Dims[i]), C.uint64_t(m.Strides[i]), C.uint(m.Box[i])
		}
		for i := range m.Steps {
			arg.lower[i], arg.upper[i], arg.steps[i] = C.int(m.Lower[i]), C.int(m.Upper[i]), C.int(m.Steps[i])
		}
	}
	return arg
}

func (e *Executable) uploadConstants(lender *Executable) (address uintptr, err error) {
	if len(e.plan.Constants) == 0 {
		return 0, nil
	} else if lender != nil && bytes.Equal(lender.plan.Constants, e.plan.Constants) {
		return lender.constantsAddress, nil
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
		return fmt.Errorf("%w: the plan is for %s, but %s is a %s; compile for that",
			plan.ErrNoEntry, p.Arch, d.Name, d.Arch)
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
// [Executable.CheckIndices] tells afterwards whether the inputs were valid. A plan with run-time sizes takes
// [Executable.ExecuteSizes].
func (e *Executable) Execute(s Stream, workspace Buffer, buffers ...Buffer) error {
	return e.ExecuteLaunches(0, len(e.launches), s, workspace, buffers...)
}

// ExecuteLaunches is [Executable.Execute] for only the plan's launches from one number up to another, so that what they
// leave in the workspace can be looked at.
func (e *Executable) ExecuteLaunches(from, to int, s Stream, workspace Buffer, buffers ...Buffer) error {
	if err := e.checkSized(); err != nil {
		return err
	}
	if from < 0 || from > to || to > len(e.launches) {
		return fmt.Errorf("there are no launches from %d to %d among the plan's %d", from, to, len(e.launches))
	}
	skipped := 0
	for _, l := range e.launches[:from] {
		skipped += int(l.args)
	}
	if err := e.checkBuffers(workspace, buffers); err != nil {
		return err
	}
	if err := e.checkStream(s); err != nil {
		return err
	}
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.modules == nil {
		return ErrClosed
	}
	return check("launch", C.drv_run(e.device.c, C.handle(s), unsafe.SliceData(e.launches[from:]), C.size_t(to-from),
		unsafe.SliceData(e.args[skipped:]), (*C.buffer)(unsafe.Pointer(unsafe.SliceData(buffers))),
		C.handle(workspace.Address), (*C.int64_t)(unsafe.Pointer(unsafe.SliceData(e.values)))))
}

// CheckIndices waits for a stream, and returns a [tensor.ErrIndex] if the last run with a workspace met an index that
// its graph forbids, such as a token beyond a model's vocabulary. Such an index reads zeros and writes nothing. If the
// graph checks no index, this returns at once.
func (e *Executable) CheckIndices(s Stream, workspace Buffer) error {
	if len(e.plan.IndexChecks) == 0 {
		return nil
	}
	if err := e.checkSized(); err != nil {
		return err
	}
	if workspace.Bytes < e.plan.WorkspaceBytes {
		return fmt.Errorf("%w: the workspace needs %d bytes, but holds %d",
			ErrBuffer, e.plan.WorkspaceBytes, workspace.Bytes)
	}
	if err := e.device.Sync(s); err != nil {
		return err
	}
	stray := make([]byte, strayBytes)
	for _, c := range e.plan.IndexChecks {
		if err := e.device.Download(stray, workspace.Slice(c.Offset, strayBytes)); err != nil {
			return err
		}
		if err := strayError(c, stray); err != nil {
			return err
		}
	}
	return nil
}

// An index check leaves an int64 in the workspace: an index that is out of range, or else the least there is.
const strayBytes = 8

func strayError(c plan.IndexCheck, stray []byte) error {
	switch index := int64(binary.LittleEndian.Uint64(stray)); {
	case index == math.MinInt64:
		return nil
	case c.IsStart:
		return fmt.Errorf("node %q: %w", c.Node, tensor.StartError(index, c.Length))
	default:
		return fmt.Errorf("node %q: %w", c.Node, tensor.IndexError(index, c.Length))
	}
}

func (e *Executable) checkStream(s Stream) error {
	owner, err := e.device.Owner(s)
	if err == nil && owner != e.device {
		return fmt.Errorf("%w: it is of %s, but the plan is loaded on %s", ErrStream, owner.Name, e.device.Name)
	}
	return err
}

// Close unloads the code, which must have finished running. Closing it again does nothing.
func (e *Executable) Close() (err error) {
	if e == nil || e.sizes != nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, other := range e.others {
		err = errors.Join(err, other.Close())
	}
	err = errors.Join(err, e.idle.close())
	for _, module := range e.modules {
		err = errors.Join(err, e.device.unloadModule(module))
	}
	e.modules = nil
	if e.constants != nil {
		err = errors.Join(err, e.constants.Close())
	}
	return err
}
