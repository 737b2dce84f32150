package runtime

// #include "driver.h"
import "C"

import (
	"slices"
	"unsafe"
)

// replay is a binding's launches as a graph of the driver's.
type replay struct {
	handle    C.handle // 0 if there is none
	buffers   []Buffer
	workspace Buffer
}

// Capture records the launches, so that [Binding.Execute] hands them to a GPU's driver in one call, which is quicker if
// they are many. After a change to Buffers or Workspace they are launched one by one again, until the next Capture.
func (b *Binding) Capture() error {
	e := b.executable
	if err := e.checkBuffers(b.Workspace, b.Buffers); err != nil {
		return err
	}
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.modules == nil || b.memory.Address == 0 {
		return ErrClosed
	}
	if err := b.forget(); err != nil {
		return err
	}
	var handle C.handle
	err := check("capture the launches",
		C.drv_capture(e.device.c, &handle, unsafe.SliceData(e.launches), C.size_t(len(e.launches)),
			unsafe.SliceData(e.args), (*C.buffer)(unsafe.Pointer(unsafe.SliceData(b.Buffers))),
			C.handle(b.Workspace.Address), nil))
	b.replay = replay{handle, slices.Clone(b.Buffers), b.Workspace}
	return err
}

func (b *Binding) captured() bool {
	return b.replay.handle != 0 && b.replay.workspace == b.Workspace && slices.Equal(b.replay.buffers, b.Buffers)
}

func (b *Binding) launchReplay(s Stream) error {
	e := b.executable
	if err := e.checkStream(s); err != nil {
		return err
	}
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.modules == nil {
		return ErrClosed
	}
	return check("launch", C.drv_replay(e.device.c, b.replay.handle, C.handle(s)))
}

func (b *Binding) forget() error {
	handle := b.replay.handle
	b.replay = (replay{})
	if handle == 0 {
		return nil
	}
	return check("free the captured launches", C.drv_replay_destroy(b.executable.device.c, handle))
}
