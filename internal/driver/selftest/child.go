package selftest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"hipdnn"
	"hipdnn/jit"
	"hipdnn/runtime"
)

const taskVariable = "HIPDNN_SELFTEST_TASK"

// task is the work of one child process. On ROCm a kernel that faults ends its process, and only ending the process
// stops one that hangs. With neither a family nor a timing, the task is to survey the machine.
type task struct {
	Device         string
	Backend        jit.Backend
	Family, Timing *int // a position in Families or timings
}

// outcome is a child's answer.
type outcome struct {
	Result  string
	Failure string
	Machine machine
}

// Serve must be called at the start of a program that calls [Run]. In a child of Run it does that child's task, and
// does not return.
func Serve() {
	text := os.Getenv(taskVariable)
	if text == "" {
		return
	}
	const answerFile = 3
	syscall.CloseOnExec(answerFile)
	var t task
	var o outcome
	err := json.Unmarshal([]byte(text), &t)
	if err == nil {
		o, err = t.here(context.Background())
	}
	if err != nil {
		o.Failure = err.Error()
	}
	_ = json.NewEncoder(os.NewFile(answerFile, "answer")).Encode(o) // or the parent reports that there was none
	syscall.Exit(0)
}

func (t task) here(ctx context.Context) (o outcome, err error) {
	switch {
	case t.Family != nil:
		o.Result, err = t.verify(ctx, Families[*t.Family])
	case t.Timing != nil:
		var d *runtime.Device
		if d, err = runtime.Open(t.Device); err == nil {
			o.Result, err = timings[*t.Timing].measure(ctx, d)
		}
	default:
		o.Machine, err = survey(t.Device)
	}
	return o, err
}

// verify asks only for the reference's bounds. Some matrix instructions are inexact even for small integers.
func (t task) verify(ctx context.Context, f Family) (result string, err error) {
	p, err := hipdnn.Compile(ctx, f.Graph(), hipdnn.WithDevice(t.Device), hipdnn.WithBackend(string(t.Backend)))
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	report, err := p.Verify(ctx, 1)
	return report.String(), err
}

// apart does the task in a copy of this program, which it stops after a time.
func (t task) apart(ctx context.Context, limit time.Duration) outcome {
	if ctx.Err() != nil {
		return outcome{Failure: "not run, for want of time"}
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answer, err := os.CreateTemp("", "hipdnn-selftest-")
	if err != nil {
		return outcome{Failure: err.Error()}
	}
	defer func() { _ = os.Remove(answer.Name()) }() // it lies among the temporary files in any case
	defer answer.Close()

	text, _ := json.Marshal(t) // which has only numbers and strings
	var printed bytes.Buffer
	child := exec.CommandContext(ctx, "/proc/self/exe")
	child.Env = append(os.Environ(), taskVariable+"="+string(text), "GOTRACEBACK=none")
	child.ExtraFiles, child.Stdout, child.Stderr = []*os.File{answer}, &printed, &printed
	start, ended := time.Now(), make(chan error, 1)
	go func() { ended <- child.Run() }()
	select {
	case err = <-ended:
	case <-ctx.Done(): // a process that is stuck in the GPU's driver may outlive its kill
	}
	if ctx.Err() != nil {
		return outcome{
			Failure: fmt.Sprintf("it hangs: there was no answer in %v", time.Since(start).Round(time.Second)),
		}
	}
	var o outcome
	data, unread := os.ReadFile(answer.Name())
	if err != nil || unread != nil || json.Unmarshal(data, &o) != nil {
		const mostPrinted = 600
		o.Failure = fmt.Sprintf("its process ended (%v): %.*s",
			child.ProcessState, mostPrinted, strings.TrimSpace(printed.String()))
	}
	return o
}
