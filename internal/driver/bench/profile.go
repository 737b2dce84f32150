package bench

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"hipdnn/internal/base/num"
	"hipdnn/runtime"
	"hipdnn/target"
	"hipdnn/tensor"
)

// Profile is where the time of one run goes.
type Profile struct {
	// BytesPerSecond is the rate at which the device fills its memory, as measured.
	BytesPerSecond float64 `json:"bytes_per_second"`
	// PeakFLOPs is the rate of the matrix cores on 16-bit floats at the top clock, or 0 if that is not known.
	PeakFLOPs float64  `json:"peak_flops_per_second"`
	Kernels   []Kernel `json:"kernels"` // one for each launch, in their order
}

// Kernel is one launch.
type Kernel struct {
	Name   string  `json:"kernel"`
	TimeUS float64 `json:"time_us"`
	Share  float64 `json:"share"` // of the sum of all the launches' times
	Bytes  int     `json:"bytes"`
	FLOPs  int     `json:"flops"`
	// These are its rates over those of the [Profile].
	BandwidthShare float64 `json:"bandwidth_share"`
	FLOPsShare     float64 `json:"flops_share"`

	// [Profile.Attribute] fills these in.
	Summary  string   `json:"summary,omitempty"`
	Nodes    []string `json:"nodes,omitempty"`
	Function int      `json:"-"` // the position in the unit's module
}

const (
	profiledRounds = 11
	// The fill is far larger than any cache, where the device has room for that.
	mostFillBytes, fillShareOfMemory = 1 << 30, 8
	// queueTime is what the host may take to queue a launch and its event.
	queueTime = 15 * time.Microsecond
)

// Measure times each launch of a run that starts with cold caches, by events between them. Each time is the median of
// some runs, and includes the cost of one event.
func Measure(e *runtime.Executable, inputs map[string]*tensor.Array) (p *Profile, err error) {
	device := e.Device()
	bound, err := e.Bind(inputs)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, bound.Close()) }()
	flush, err := device.Alloc(num.Clamp(device.MemoryBytes/fillShareOfMemory, flushBytes, mostFillBytes))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, flush.Close()) }()
	fill := func() error { return device.Fill(0, flush.Buffer, 0) }
	fills, err := device.Time(warmRuns, fill, fill)
	if err != nil {
		return nil, err
	}
	fillTime := max(slices.Min(fills), time.Microsecond)

	launches := e.Plan().Launches
	steps := make([]func() error, len(launches))
	for i := range steps {
		steps[i] = func() error { return e.ExecuteLaunches(i, i+1, 0, bound.Workspace, bound.Buffers...) }
	}
	// The device must stay busy until the host has queued the whole run, or the times would be the host's.
	occupy := func() (err error) {
		for range 1 + time.Duration(len(launches))*queueTime/fillTime {
			err = errors.Join(err, fill())
		}
		return err
	}
	rounds, err := device.TimeSteps(1+profiledRounds, occupy, steps)
	if err != nil {
		return nil, err
	}
	p = &Profile{BytesPerSecond: float64(flush.Bytes) / fillTime.Seconds(), PeakFLOPs: PeakFLOPs(device)}
	for i, l := range launches {
		var times []time.Duration
		for _, round := range rounds[1:] {
			times = append(times, round[i])
		}
		p.Kernels = append(p.Kernels, Kernel{
			Name: l.Kernel, TimeUS: Microseconds(median(times)), Bytes: l.BytesMoved, FLOPs: l.FLOPs,
		})
	}
	p.computeShares(p.Kernels)
	return p, nil
}

// PeakFLOPs returns a GPU's rate on 16-bit floats at its top clock, or 0 if that is not known.
func PeakFLOPs(d *runtime.Device) float64 {
	chip, err := target.Lookup(d.Arch)
	if err != nil {
		return 0
	}
	return float64(chip.HalfFLOPs) * float64(d.ComputeUnits) * float64(d.ClockHz)
}

func (p *Profile) computeShares(kernels []Kernel) {
	total := 0.0
	for _, k := range kernels {
		total += k.TimeUS
	}
	for i := range kernels {
		k := &kernels[i]
		seconds := k.TimeUS / microsecondsPerSecond
		k.Share = ratio(k.TimeUS, total)
		k.BandwidthShare = ratio(float64(k.Bytes), seconds*p.BytesPerSecond)
		k.FLOPsShare = ratio(float64(k.FLOPs), seconds*p.PeakFLOPs)
	}
}

func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}

// Repeated is the launches of one kernel taken together. Its nodes are those of the first.
type Repeated struct {
	Kernel
	Launches int
}

// ByKernel adds up the launches of each kernel, and puts the kernel that takes longest first.
func (p *Profile) ByKernel() (all []Repeated) {
	var sums []Kernel
	positions, counts := map[string]int{}, map[string]int{}
	for _, k := range p.Kernels {
		counts[k.Name]++
		if counts[k.Name] == 1 {
			positions[k.Name], sums = len(sums), append(sums, k)
			continue
		}
		sum := &sums[positions[k.Name]]
		sum.TimeUS, sum.Bytes, sum.FLOPs = sum.TimeUS+k.TimeUS, sum.Bytes+k.Bytes, sum.FLOPs+k.FLOPs
	}
	p.computeShares(sums)
	for _, k := range sums {
		all = append(all, Repeated{k, counts[k.Name]})
	}
	slices.SortStableFunc(all, func(a, b Repeated) int { return cmp.Compare(b.TimeUS, a.TimeUS) })
	return all
}
