// Package selftest lets the owner of a GPU check the compiler on it: every kernel family in each back end, and the
// speed of a few.
package selftest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"hipdnn/internal/base/version"
)

// ErrFailed is the error for a test whose report names a failure.
var ErrFailed = errors.New("the selftest failed")

const (
	// DefaultLimit is how long one check may take, from its process's start to its answer.
	DefaultLimit = 25 * time.Second

	wholeLimit = 115 * time.Second
	mostAtOnce = 4 // checks, each of which holds some of the GPU's memory
)

// Report is what a test found.
type Report struct {
	Version int         `json:"version"`
	Facts   [][2]string `json:"facts"` // about the machine, each with its subject
	Device  string      `json:"device"`
	Checks  []Check     `json:"checks"`
	Passed  bool        `json:"passed"`
	Seconds float64     `json:"seconds"`
}

// Check has its result, or else its failure.
type Check struct {
	Name    string `json:"name"`
	Result  string `json:"result,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// report also writes each line as soon as it is known.
type report struct {
	Report
	out    io.Writer
	failed int
}

func (r *report) add(what string, o outcome) {
	r.Checks = append(r.Checks, Check{what, o.Result, o.Failure})
	if o.Failure == "" {
		fmt.Fprintf(r.out, "ok    %-25s %s\n", what, o.Result)
		return
	}
	r.failed++
	fmt.Fprintf(r.out, "FAIL  %-25s %s\n", what, strings.ReplaceAll(o.Failure, "\n", "\n        "))
}

// Run tests the device with a name, or else the first, and writes a text that is fit to attach to a bug.
// It ends within two minutes, whatever the kernels do. The program must have called [Serve].
func Run(ctx context.Context, out io.Writer, device string, limit time.Duration) Report {
	start, r := time.Now(), &report{out: out}
	ctx, cancel := context.WithTimeout(ctx, wholeLimit)
	defer cancel()

	surveyed := task{Device: device}.apart(ctx, limit)
	m := surveyed.Machine
	r.Version, r.Device, r.Facts = 1, m.Device, append([][2]string{{"hipdnnc", version.String()}}, m.Facts...)
	for _, fact := range r.Facts {
		fmt.Fprintf(out, "%-8s %s\n", fact[0], fact[1])
	}
	fmt.Fprintln(out)
	if surveyed.Failure != "" {
		r.add("open the device", surveyed)
	} else {
		r.verifyFamilies(ctx, m, limit)
		r.measureSpeeds(ctx, m, limit)
	}

	taken := time.Since(start).Round(time.Second)
	r.Passed, r.Seconds = r.failed == 0, taken.Seconds()
	if !r.Passed {
		fmt.Fprintf(out, "\nFAILED: %d of %d checks, in %v. Please attach all of this to a bug report.\n",
			r.failed, len(r.Checks), taken)
		return r.Report
	}
	fmt.Fprintf(out, "\nPASSED: %d checks on %s, in %v.\n", len(r.Checks), m.Device, taken)
	if device == "" && m.Device == "host" {
		fmt.Fprintln(out, "No GPU was found, so only the CPU was tested. The lines for hip and cuda above say why.")
	}
	return r.Report
}

func (r *report) verifyFamilies(ctx context.Context, m machine, limit time.Duration) {
	var tasks []task
	var outcomes []chan outcome
	for _, backend := range m.Backends {
		for i := range Families {
			tasks = append(tasks, task{Device: m.Device, Backend: backend, Family: &i})
			outcomes = append(outcomes, make(chan outcome, 1))
		}
	}
	go func() {
		var group errgroup.Group
		group.SetLimit(min(max(runtime.GOMAXPROCS(0), 2), mostAtOnce))
		for i, t := range tasks {
			group.Go(func() error {
				outcomes[i] <- t.apart(ctx, limit)
				return nil
			})
		}
	}()
	for i, t := range tasks {
		r.add(fmt.Sprintf("%s, %s", Families[*t.Family].Name, t.Backend), <-outcomes[i])
	}
}

// measureSpeeds runs one at a time. An emulated chip has no speed to speak of.
func (r *report) measureSpeeds(ctx context.Context, m machine, limit time.Duration) {
	if strings.HasPrefix(m.Device, "host:") {
		return
	}
	fmt.Fprintln(r.out)
	for i, t := range timings {
		r.add("speed of "+t.name, task{Device: m.Device, Timing: &i}.apart(ctx, limit))
	}
}
