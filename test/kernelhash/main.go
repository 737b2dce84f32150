// Kernelhash prints a hash of the emitted code for many graphs, chips, back ends and tuning options. A refactoring must
// leave its output as it is:
//
//	go run ./test/kernelhash > before.txt
//	go run ./test/kernelhash | diff before.txt -
//
// Comments, spacing and the names that the code declares do not count. Run it from the root of the repository.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"hipdnn/internal/driver/build"
)

func main() {
	every := flag.Int("every", 1, "take only one case in so many")
	show := flag.String("show", "", "print the source of the case with this name, in place of the hashes")
	flag.Parse()
	all, err := allCases()
	if err != nil {
		log.Fatal(err)
	}
	lines := make([]string, len(all))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, c := range all {
		if i%*every != 0 || *show != "" && c.name != *show {
			continue
		}
		workers.Go(func() error {
			u, err := c.schedule()
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			for _, k := range u.Distinct() {
				if err := k.Verify(u.Chip); err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				}
			}
			if *show != "" {
				lines[i] = u.Source()
			} else {
				lines[i] = fmt.Sprintf("%x %s\n", hash(u), c.name)
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		log.Fatal(err)
	}
	fmt.Print(strings.Join(lines, ""))
}

// hash covers the kernels' code, and how they are launched.
func hash(u *build.Unit) []byte {
	const printedBytes = 8
	h := sha256.New()
	fmt.Fprintln(h, normalise(u.Source(), u.Backend))
	p := u.Plan()
	fmt.Fprintln(h, p.WorkspaceBytes)
	for _, l := range p.Launches {
		fmt.Fprintln(h, l.Kernel, l.Blocks, l.Threads, l.SharedBytes)
		for _, arg := range l.Args {
			fmt.Fprintln(h, arg.Tensor, arg.Offset, arg.TensorMap)
		}
	}
	return h.Sum(nil)[:printedBytes]
}
