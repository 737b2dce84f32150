// Hipdnnc compiles, runs, checks and times hipDNN graphs. Run `hipdnnc --help` for its commands.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"hipdnn/engine"
	"hipdnn/engine/knob"
	"hipdnn/format/bundle"
	"hipdnn/format/tensorfile"
	"hipdnn/internal/base/version"
	"hipdnn/internal/driver/aot"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/driver/selftest"
	"hipdnn/internal/driver/tuning"
	"hipdnn/internal/toolchain/rtc"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/verify"
)

const (
	exitFailed   = 1
	exitBadInput = 2
)

func main() {
	selftest.Serve()
	rtc.Isolate()
	ctx, finish := interruptible()
	status := execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	finish()
	os.Exit(status)
}

// interruptible returns a context that a signal ends, so that compilers are stopped and temporary files removed.
// The signal then ends the process, in finish or after a moment.
func interruptible() (ctx context.Context, finish func()) {
	const moment = 700 * time.Millisecond
	ctx, cancel := context.WithCancel(context.Background())
	signals, finished := make(chan os.Signal, 1), make(chan struct{})
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	go func() {
		s, _ := (<-signals).(syscall.Signal)
		cancel()
		select {
		case <-finished:
		case <-time.After(moment):
		}
		signal.Stop(signals)
		_ = syscall.Kill(os.Getpid(), s) // it is our own
	}()
	return ctx, func() {
		close(finished)
		if ctx.Err() != nil {
			time.Sleep(moment)
		}
	}
}

// execute runs a command line and returns its exit status.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "hipdnnc",
		Short: "Compile hipDNN graphs to fused GPU kernels",
		Long: `hipdnnc compiles hipDNN graphs to fused GPU kernels, and runs, checks and times them.

GRAPH is a file in hipDNN's JSON or binary form, an ONNX model, a plan, or - for standard input.
Results go to standard output and all else to standard error. The exit status is 0 for success, 1 for
a failed run or check, and 2 for bad usage or bad input.

Environment:
  ROCM_PATH, CUDA_PATH  where hipRTC and NVRTC are sought first
  CXX                   the C++ compiler for the host devices
  HIPDNN_CACHE_DIR      where compiled code is kept
  HIPDNN_CACHE_SIZE     the most that is kept there, such as 500MB
  HIPDNN_TUNING_FILE    the tuning record
  HIPDNN_KNOBS          settings of the compiler, as id=value;id=value
  HIPDNN_PLUGIN_DIR     where plugins are, in place of hipdnn_plugins/engines
  HIPDNN_DUMP_DIR       write every stage of each JIT compile here
  HIPDNN_LOG_LEVEL      off (the default), debug, info, warn, error or fatal
  HIPDNN_LOG_FILE       append the log here instead of to standard error
  HIPDNN_LOG_GRAPH_DIR  write each compiled graph here as JSON`,
		Version: version.String(), SilenceErrors: true, SilenceUsage: true,
	}
	root.AddCommand(compileCommand(), runCommand(), verifyCommand(), dumpCommand(), inspectCommand(), benchCommand(),
		tuneCommand(), convertCommand(), enginesCommand())
	for _, command := range root.Commands() {
		addModelFlags(command)
	}
	root.AddCommand(devicesCommand(), cacheCommand(), selftestCommand(), versionCommand())
	record := root.PersistentFlags().String("tuning", "",
		"the tuning record (default: $"+tuning.FileVariable+", or tuning.json in the user's configuration)")
	knobs := root.PersistentFlags().StringArray("knob", nil, "a setting as id=value; the command engines lists them")
	started := false
	for _, command := range root.Commands() {
		run := command.RunE
		command.RunE = func(c *cobra.Command, args []string) error {
			started = true
			if err := checkTuningFile(c, *record); err != nil {
				return err
			}
			// Through the environment, these reach every compile.
			for variable, value := range map[string]string{
				tuning.FileVariable: cmp.Or(*record, os.Getenv(tuning.FileVariable)),
				build.KnobsVariable: strings.Join(append([]string{os.Getenv(build.KnobsVariable)}, *knobs...), ";"),
			} {
				if value == "" || value == os.Getenv(variable) ||
					variable == build.KnobsVariable && c.Flags().Changed("engine") {
					continue
				}
				defer os.Setenv(variable, os.Getenv(variable)) //nolint:errcheck // it was set once
				if err := os.Setenv(variable, value); err != nil {
					return badInput{err}
				}
			}
			return run(c, args)
		}
	}
	out := &checkedWriter{Writer: stdout}
	root.SetArgs(append([]string{}, args...))
	root.SetIn(stdin)
	root.SetOut(out)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		err = badInput{fmt.Errorf("%w\nRun '%s --help' for usage", err, command.CommandPath())}
	}
	if err = errors.Join(err, out.err); err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "hipdnnc:", err)
	return exitStatus(err)
}

// badInput marks an error as the fault of the command line or of a file that it names.
type badInput struct{ error }

func (b badInput) Unwrap() error { return b.error }

func badUsage(format string, args ...any) error { return badInput{fmt.Errorf(format, args...)} }

func exitStatus(err error) int {
	_, marked := errors.AsType[badInput](err)
	causes := []error{
		ops.ErrInvalid, ops.ErrShape, ops.ErrUnsupported, target.ErrUnknown, jit.ErrBackend, runtime.ErrUnknownDevice,
		runtime.ErrBuffer,
		tensorfile.ErrFormat, plan.ErrFormat, plan.ErrNoEntry, bundle.ErrFormat, aot.ErrEmulated, knob.ErrInvalid,
		engine.ErrUnknown,
		tensor.ErrIndex,
	}
	if errors.Is(err, verify.ErrUnchecked) {
		return exitFailed
	}
	if marked || slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }) {
		return exitBadInput
	}
	return exitFailed
}

// checkedWriter remembers a failed write, so that a full disk does not pass for success.
type checkedWriter struct {
	io.Writer
	err error
}

func (w *checkedWriter) Write(p []byte) (int, error) {
	if w.err == nil {
		_, w.err = w.Writer.Write(p)
	}
	return len(p), nil
}
