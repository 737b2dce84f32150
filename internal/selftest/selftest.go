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

	"hipdnn/internal/version"
)

// ErrFailed is the error for a test whose report names a failure.
var ErrFailed = errors.New("the selftest failed")

const (
	// DefaultLimit is how long one check may take, from its process's start to its answer.
	DefaultLimit = 25 * time.Second

	wholeLimit = 115 * time.Second
	mostAtOnce = 4 // checks, each of which holds some of the GPU's memory
)

// report writes the lines, and counts the checks among them.
type report struct {
	out            io.Writer
	checks, failed int
}

func (r *report) add(what string, o outcome) {
	r.checks++
	if o.Failure == "" {
		fmt.Fprintf(r.out, "ok    %-25s %s\n", what, o.Result)
		return
	}
	r.failed++
	fmt.Fprintf(r.out, "FAIL  %-25s %s\n", what, strings.ReplaceAll(o.Failure, "\n", "\n        "))
}

// Run tests the device with a name, or else the first, and writes a report that is fit to attach to a bug.
// It ends within two minutes, whatever the kernels do. The program must have called [Serve].
func Run(ctx context.Context, out io.Writer, device string, limit time.Duration) error {
	start, r := time.Now(), &report{out: out}
	ctx, cancel := context.WithTimeout(ctx, wholeLimit)
	defer cancel()

	fmt.Fprintf(out, "%-8s %s\n", "hipdnnc", version.String())
	surveyed := task{Device: device}.apart(ctx, limit)
	m := surveyed.Machine
	for _, fact := range m.Facts {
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
	if r.failed > 0 {
		fmt.Fprintf(out, "\nFAILED: %d of %d checks, in %v. Please attach all of this to a bug report.\n", r.failed, r.checks, taken)
		return ErrFailed
	}
	fmt.Fprintf(out, "\nPASSED: %d checks on %s, in %v.\n", r.checks, m.Device, taken)
	if device == "" && m.Device == "host" {
		fmt.Fprintln(out, "No GPU was found, so only the CPU was tested. The lines for hip and cuda above say why.")
	}
	return nil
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
