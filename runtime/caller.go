package runtime

/*
#cgo noescape drv_stream_device
#cgo nocallback drv_stream_device
#include "driver.h"
*/
import "C"

import (
	"errors"
	"fmt"
	goruntime "runtime"
)

// Current returns the name of the GPU that the calling thread has selected through its driver, or the empty name.
// A goroutine must be locked to its thread for that to mean anything.
func Current() string {
	for _, v := range candidates() {
		found, _ := v.list()
		if len(found) == 0 {
			continue
		}
		if number := int(C.drv_current(found[0].c.api)); number >= 0 && number < len(found) {
			return found[number].Name
		}
	}
	return ""
}

// OpenCallers returns the device that a caller's own pointers belong to: the thread's current GPU, or else the first.
// It returns the host only if there is no GPU, and the process has loaded no GPU's runtime either. Such a process may
// hold pointers that the CPU cannot read.
func OpenCallers() (*Device, error) {
	if name := Current(); name != "" {
		return Open(name)
	}
	var reasons []error
	for _, v := range candidates() {
		found, err := v.list()
		if err == nil {
			return Open(found[0].Name)
		}
		if v.inUse() {
			reasons = append(reasons,
				fmt.Errorf("the process has loaded a %s runtime, but that offers no GPU: %w", v.name, err))
		}
	}
	if reasons != nil {
		return nil, fmt.Errorf("%w: %w; if the buffers are on the CPU, set HIPDNN_DEVICE=host",
			ErrNoDevice, errors.Join(reasons...))
	}
	return Open("host")
}

// candidates returns the vendors whose runtimes the process uses, or all of them if it uses none.
func candidates() []*vendor {
	var used []*vendor
	for _, v := range vendors {
		if v.inUse() {
			used = append(used, v)
		}
	}
	if used == nil {
		return vendors
	}
	return used
}

// Owner returns the device that a stream's work runs on: d itself, or another GPU of the same vendor.
// A default stream belongs to no device, so for that it returns d.
func (d *Device) Owner(s Stream) (*Device, error) {
	const lastDefault = 2 // after 0 come the legacy default stream, and the thread's own
	if s <= lastDefault || d.vendor == nil || len(d.vendor.devices) == 1 {
		return d, nil
	}
	ordinal := new(C.int)
	if err := check("find the stream's device", C.drv_stream_device(d.c.api, C.handle(s), ordinal)); err != nil {
		return nil, err
	}
	owner := d.vendor.devices[*ordinal]
	return owner, owner.open()
}

// WhileCurrent calls f on a thread whose current GPU is d, as libraries that take no device expect.
func (d *Device) WhileCurrent(f func() error) error {
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	var previous C.handle
	if err := d.call("select the device", func() *C.char { return C.drv_enter(d.c, &previous) }); err != nil {
		return err
	}
	defer C.drv_leave(d.c, previous)
	return f()
}
