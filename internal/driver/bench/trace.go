package bench

import "math"

// Trace is a timeline in the Trace Event Format, which Perfetto opens.
type Trace struct {
	Events    []event `json:"traceEvents"`
	processes int
}

// event has its times in microseconds.
type event struct {
	Name     string  `json:"name"`
	Phase    string  `json:"ph"`
	Process  int     `json:"pid"`
	Thread   int     `json:"tid"`
	Start    float64 `json:"ts"`
	Duration float64 `json:"dur"`
	Args     any     `json:"args"`
}

const completeEvent, metadataEvent = "X", "M"

// Add gives a profile a track of its own, on which its launches follow one another from 0.
func (t *Trace) Add(name string, p *Profile) {
	t.processes++
	t.Events = append(t.Events, event{
		Name: "process_name", Phase: metadataEvent, Process: t.processes, Args: map[string]string{"name": name},
	})
	// The clock counts whole nanoseconds, as Perfetto does, so that rounding cannot make two launches overlap.
	const nanosecondsPerMicrosecond = 1e3
	clock := 0.0
	for _, k := range p.Kernels {
		nanoseconds := math.Round(k.TimeUS * nanosecondsPerMicrosecond)
		t.Events = append(t.Events, event{
			Name: k.Name, Phase: completeEvent, Process: t.processes, Thread: t.processes,
			Start: clock / nanosecondsPerMicrosecond, Duration: nanoseconds / nanosecondsPerMicrosecond, Args: k,
		})
		clock += nanoseconds
	}
}
