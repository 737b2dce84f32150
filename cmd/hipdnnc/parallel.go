package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"hipdnn/internal/build"
	"hipdnn/plan"
)

// workerVariable marks a child process of compileAll.
const workerVariable = "HIPDNNC_WORKER"

// compileAll compiles for every architecture at once. AMD's compiler holds one lock for the whole process, so
// each gets a process of its own.
func compileAll(c *cobra.Command, graph []byte, units []*build.Unit) ([]*plan.Plan, error) {
	plans := make([]*plan.Plan, len(units))
	group, ctx := errgroup.WithContext(c.Context())
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, u := range units {
		group.Go(func() (err error) {
			if len(units) == 1 {
				plans[i], err = u.Compile(ctx)
			} else {
				plans[i], err = compileInChild(ctx, graph, u)
			}
			return err
		})
	}
	return plans, group.Wait()
}

func compileInChild(ctx context.Context, graph []byte, u *build.Unit) (*plan.Plan, error) {
	self, err := os.Executable()
	if err != nil {
		return u.Compile(ctx)
	}
	var stdout, stderr bytes.Buffer
	child := exec.CommandContext(ctx, self, "compile", "-", "--arch", u.Arch, "--backend", string(u.Backend), "-o", "-")
	child.Stdin, child.Stdout, child.Stderr, child.Env = bytes.NewReader(graph), &stdout, &stderr, append(os.Environ(), workerVariable+"=1")
	if err := child.Run(); err != nil {
		if _, message, found := strings.Cut(stderr.String(), "hipdnnc: "); found && child.ProcessState.ExitCode() == exitBadInput {
			return nil, badUsage("%s", strings.TrimSpace(message))
		} else if found {
			return nil, fmt.Errorf("%s", strings.TrimSpace(message))
		}
		return nil, fmt.Errorf("the compiler for %s ended with %w\n%.2000s", u.Arch, err, stderr.String())
	}
	os.Stderr.Write(stderr.Bytes()) //nolint:errcheck // only its log
	file, err := plan.Unmarshal(stdout.Bytes())
	if err != nil {
		return nil, err
	}
	return file.Plans[0], nil
}
