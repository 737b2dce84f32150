// Package runtime runs plans on devices. It is a thin layer of cgo, and imports no compiler package.
//
// HIP and CUDA are two symbol tables for one driver interface, loaded on first use; the host is a
// third. Every function may be called from any goroutine.
package runtime

// #cgo LDFLAGS: -ldl -lpthread
// #include "driver.h"
import "C"

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Errors that a caller can act on.
var (
	ErrUnknownDevice = errors.New("unknown device")
	ErrNoDevice      = errors.New("device not available")
	ErrBuffer        = errors.New("bad buffer")
	ErrStream        = errors.New("the stream belongs to another device")
	ErrClosed        = errors.New("used after Close")
)

// Device is a GPU, the host, or a GPU emulated on the host. It lasts as long as the process.
type Device struct {
	Name        string // that Open takes
	Model       string
	Arch        string // that its plans are built for
	MemoryBytes int    // 0 for the host

	// These are what a GPU's driver reports, and 0 where it reports nothing.
	ComputeUnits int
	XCDs         int // XCDs, which ROCm reports from version 7 on
	CacheBytes   int // of the L2 cache of one XCD
	ClockHz      int

	vendor *vendor // nil for the host
	c      C.device
	open   func() error
}

// Stream is a hipStream_t or CUstream of the device's primary context. Zero is the default stream.
type Stream uintptr

// Devices lists the GPUs that the drivers see, and then the host.
func Devices() []*Device {
	var all []*Device
	for _, v := range vendors {
		found, _ := v.list() // Open gives the reason to those who ask for this vendor
		all = append(all, found...)
	}
	return append(all, host("host"))
}

func host(name string) *Device {
	model := fmt.Sprintf("%s, %d cores", goruntime.GOARCH, goruntime.NumCPU())
	return &Device{
		Name: name, Model: model, Arch: name, c: C.device{api: C.host_driver()}, open: func() error { return nil },
	}
}

// Open returns a device by name: hip or cuda, with an optional number as in hip:1; host; or an
// emulated chip, as in host:gfx942. The empty name gives the first of [Devices].
func Open(name string) (*Device, error) {
	if name == "" {
		name = Devices()[0].Name
	}
	kind, rest, qualified := strings.Cut(name, ":")
	if kind == "host" {
		return host(name), nil
	}
	number, err := strconv.Atoi(rest)
	for _, v := range vendors {
		if v.name != kind || qualified && (err != nil || number < 0) {
			continue
		}
		devices, err := v.list()
		if err == nil && number >= len(devices) {
			err = fmt.Errorf("the driver sees %d, numbered from 0", len(devices))
		}
		if err == nil {
			err = devices[number].open()
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %s: %w (the device host needs no GPU)", ErrNoDevice, name, err)
		}
		return devices[number], nil
	}
	return nil, fmt.Errorf("%w %q: choose from hip, cuda, host, or an emulated chip such as host:gfx942",
		ErrUnknownDevice, name)
}

// Sync waits for the work on a stream. CUDA and the host report a kernel that faulted as an error.
// ROCm does not: there a fault ends the process.
func (d *Device) Sync(s Stream) error {
	return d.call("wait for the device", func() *C.char { return C.drv_sync(d.c, C.handle(s)) })
}

// call opens the device if need be, and runs one drv_ function.
func (d *Device) call(doing string, f func() *C.char) error {
	if d == nil || d.open == nil {
		return fmt.Errorf("%s: %w: get one from Open or Devices", doing, ErrUnknownDevice)
	}
	if err := d.open(); err != nil {
		return err
	}
	return check(doing, f())
}

// Time queues rounds of prepare and run on the default stream without waiting, and returns how long
// the device took over each run.
func (d *Device) Time(rounds int, prepare, run func() error) (times []time.Duration, err error) {
	all, err := d.TimeSteps(rounds, prepare, []func() error{run})
	return slices.Concat(all...), err
}

// TimeSteps is [Device.Time] for a run of several steps. It returns the time of each step, round by round.
func (d *Device) TimeSteps(
	rounds int, prepare func() error, steps []func() error,
) (times [][]time.Duration, err error) {
	do := func(f func() *C.char) {
		if err == nil {
			err = d.call("time a run", f)
		}
	}
	steps = append([]func() error{prepare}, steps...)
	events := make([]C.handle, max(rounds, 0)*len(steps)) // one after each step
	for i := range events {
		do(func() *C.char { return C.drv_event(d.c, &events[i]) })
		if err != nil {
			return nil, err
		}
		defer C.drv_event_destroy(d.c, events[i])
	}
	for i, event := range events {
		if err == nil {
			err = steps[i%len(steps)]()
		}
		do(func() *C.char { return C.drv_record(d.c, event, 0) })
	}
	do(func() *C.char { return C.drv_sync(d.c, 0) })
	for round := range slices.Chunk(events, len(steps)) {
		var own []time.Duration
		for i, end := range round[1:] {
			var ms C.float
			do(func() *C.char { return C.drv_elapsed(d.c, &ms, round[i], end) })
			own = append(own, time.Duration(float64(ms)*float64(time.Millisecond)))
		}
		times = append(times, own)
	}
	return times, err
}
