package rtc

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
)

const workerVariable = "HIPDNN_COMPILER_PROCESS"

// workerCommand starts a worker. It is nil while jobs run in this process.
var workerCommand atomic.Pointer[[]string]

// Isolate makes jobs run in copies of this program, so that several run at once and a crash is only an error.
// The program must call it before all else: in such a copy it serves jobs, and does not return.
func Isolate() { IsolateIn("/proc/self/exe") }

// IsolateIn is [Isolate] for a library, whose workers are another program that calls this in turn.
func IsolateIn(command ...string) {
	if os.Getenv(workerVariable) == "" {
		workerCommand.Store(&command)
		return
	}
	jobs, replies := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.NewFile(3, "replies"))
	for {
		var j Job
		if jobs.Decode(&j) != nil || os.Setenv("TMPDIR", j.TempDir) != nil || replies.Encode(j.here()) != nil {
			os.RemoveAll(j.TempDir)
			syscall.Exit(0) // its parent has gone
		}
	}
}

// Isolated reports whether Isolate was called.
func Isolated() bool { return workerCommand.Load() != nil }

type worker struct {
	*exec.Cmd
	pipe    *os.File
	jobs    *gob.Encoder
	replies *gob.Decoder
	said    output
}

// output keeps the start of what a worker printed during a job.
type output struct{ text atomic.Pointer[string] }

func (t *output) Write(p []byte) (int, error) {
	t.text.Store(new(fmt.Sprintf("%.1500s", *t.text.Load()+string(p))))
	return len(p), nil
}

// There is a worker for each core at most. The idle ones have loaded their compilers already.
var busy, idle = make(chan struct{}, runtime.GOMAXPROCS(0)), make(chan *worker, runtime.GOMAXPROCS(0))

func startWorker() (*worker, error) {
	replies, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	command := *workerCommand.Load()
	w := &worker{Cmd: exec.Command(command[0], command[1:]...), pipe: replies, replies: gob.NewDecoder(replies)}
	w.said.text.Store(new(""))
	w.Env = append(os.Environ(), workerVariable+"=1", "GOTRACEBACK=none")
	w.ExtraFiles = []*os.File{theirs}
	w.Stdout = &w.said
	w.Stderr = &w.said
	w.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that the terminal's interrupt does not look like a crash
	jobs, err := w.StdinPipe()
	if err == nil {
		w.jobs, err = gob.NewEncoder(jobs), w.Start()
	}
	if err != nil {
		return nil, errors.Join(err, replies.Close())
	}
	return w, nil
}

func (j *Job) apart(ctx context.Context) (r reply) {
	select {
	case busy <- struct{}{}:
		defer func() { <-busy }()
	case <-ctx.Done():
		return reply{Error: ctx.Err().Error()}
	}
	var err error
	if j.TempDir, err = os.MkdirTemp("", "hipdnn-compile-"); err != nil {
		return j.here()
	}
	defer os.RemoveAll(j.TempDir)
	var w *worker
	select {
	case w = <-idle:
		w.said.text.Store(new(""))
	default:
		if w, err = startWorker(); err != nil {
			return j.here()
		}
	}
	spared := context.AfterFunc(ctx, func() { _ = w.Process.Kill() })
	if err = w.jobs.Encode(j); err == nil {
		err = w.replies.Decode(&r)
	}
	if spared() && err == nil {
		idle <- w
		return r
	}
	_, _ = w.Process.Kill(), w.pipe.Close() // it has ended, as a rule
	if err = w.Wait(); ctx.Err() != nil {
		return reply{Error: ctx.Err().Error()}
	}
	return reply{Error: fmt.Sprintf("the compiler crashed (%v); %s\n%s", err, j.keep(), *w.said.text.Load())}
}

// keep saves the source for a bug report, and says where.
func (j *Job) keep() string {
	extension := ".hip"
	if j.Prefix == "" {
		extension = ".ll"
	}
	f, err := os.CreateTemp("", "hipdnn-crash-*"+extension)
	if err == nil {
		_, err = f.WriteString(j.Source)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return fmt.Sprint("its source could not be kept: ", err)
	}
	return "its source is kept in " + f.Name()
}
