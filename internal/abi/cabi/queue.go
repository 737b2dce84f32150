package cabi

import (
	"cmp"
	"os"
	"sync/atomic"

	"hipdnn/runtime"
)

// Queue is where a handle's work goes: a stream, and the device that its default stream stands for.
type Queue struct {
	home   *runtime.Device
	stream atomic.Uintptr
}

// NewQueue opens the device with a name, or else HIPDNN_DEVICE, or else the one that the caller's pointers belong to.
func NewQueue(name string) (*Queue, error) {
	q := &Queue{}
	var err error
	name = cmp.Or(name, os.Getenv("HIPDNN_DEVICE"))
	if name == "" {
		q.home, err = runtime.OpenCallers()
	} else {
		q.home, err = runtime.Open(name)
	}
	return q, err
}

// SetStream moves later work to a stream, and so to that stream's device.
func (q *Queue) SetStream(stream uintptr) { q.stream.Store(stream) }

// Stream returns the stream that was set last.
func (q *Queue) Stream() runtime.Stream { return runtime.Stream(q.stream.Load()) }

// Device returns the stream's device.
func (q *Queue) Device() (*runtime.Device, error) { return q.home.Owner(q.Stream()) }
