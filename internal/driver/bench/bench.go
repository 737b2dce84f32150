// Package bench times a program by the method in bench/README.md, and profiles its kernels.
package bench

import (
	"errors"
	"slices"
	"time"

	"hipdnn/runtime"
	"hipdnn/tensor"
)

const (
	flushBytes                  = 256 << 20
	warmRuns, dropped, measured = 3, 5, 30
	rest                        = 200 * time.Millisecond
)

// Time returns the median time of one run with cold caches.
func Time(e *runtime.Executable, inputs map[string]*tensor.Array) (_ time.Duration, err error) {
	device := e.Device()
	bound, err := e.Bind(inputs)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, bound.Close()) }()
	if len(e.Plan().Launches) > 1 {
		if err := bound.Capture(); err != nil {
			return 0, err
		}
	}
	flush, err := device.Alloc(flushBytes)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, flush.Close()) }()

	empty := func() error { return device.Fill(0, flush.Buffer, 0) }
	run := func() error { return bound.Execute(0) }
	if _, err := device.Time(warmRuns, empty, run); err != nil {
		return 0, err
	}
	time.Sleep(rest)
	times, err := device.Time(dropped+measured, empty, run)
	if err != nil {
		return 0, err
	}
	return median(times[dropped:]), nil
}

func median(times []time.Duration) time.Duration {
	times = slices.Sorted(slices.Values(times))
	return (times[(len(times)-1)/2] + times[len(times)/2]) / 2
}

const microsecondsPerSecond = 1e6

// Microseconds returns a time with its fraction.
func Microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
