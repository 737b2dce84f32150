package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"hipdnn/internal/driver/bench"
	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/runtime"
	"hipdnn/tensor/dim"
	"hipdnn/verify"
)

// profile times each kernel of an input's code, which has been taken to its sizes, and names the nodes in it.
func (f *runFlags) profile(c *cobra.Command, in input, sized *runtime.Executable) (*bench.Profile, error) {
	g, err := in.sizedGraph()
	if err != nil {
		return nil, err
	}
	inputs, err := verify.Inputs(g, f.seed)
	if err != nil {
		return nil, err
	}
	p, err := bench.Measure(sized, inputs)
	if err != nil {
		return nil, err
	}
	u, err := build.NewFor(sized.Device(), jit.Backend(*f.backend))
	if err != nil {
		return nil, err
	}
	if err = u.Schedule(in.graph, nil); err == nil {
		err = p.Attribute(in.graph, u, dim.InOrder(u.Module.Dims, in.oneSize()))
	}
	if errors.Is(err, bench.ErrOtherKernels) {
		fmt.Fprintln(c.ErrOrStderr(), "hipdnnc: the kernels' nodes are not known:", err)
		return p, nil
	}
	return p, err
}

func printProfile(to io.Writer, p *bench.Profile) error {
	const percent = 100
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\nKERNEL\tLAUNCHES\tTIME, US\tSHARE\tBYTES\tOF BANDWIDTH\tFLOPS\tOF PEAK\tNODES")
	for _, k := range p.ByKernel() {
		ofPeak := "-"
		if p.PeakFLOPs > 0 {
			ofPeak = fmt.Sprintf("%.0f%%", percent*k.FLOPsShare)
		}
		fmt.Fprintf(w, "%s\t%d\t%.1f\t%.1f%%\t%s\t%.0f%%\t%s\t%s\t%s\n",
			printable(k.Name), k.Launches, k.TimeUS, percent*k.Share, humanize.Bytes(uint64(k.Bytes)),
			percent*k.BandwidthShare, humanize.SIWithDigits(float64(k.FLOPs), 1, ""), ofPeak, someNodes(k.Nodes))
	}
	fmt.Fprintf(w, "\nThe device fills its memory at %s/s.", humanize.Bytes(uint64(p.BytesPerSecond)))
	if p.PeakFLOPs > 0 {
		fmt.Fprintf(w, " Its peak on 16-bit floats is %s.", humanize.SIWithDigits(p.PeakFLOPs, 1, "FLOP/s"))
	}
	fmt.Fprint(w, "\n\n")
	return w.Flush()
}

// someNodes keeps a row short. The JSON has every node.
func someNodes(nodes []string) string {
	const most = 5
	text := printable(strings.Join(nodes[:min(len(nodes), most)], ", "))
	if len(nodes) > most {
		text += fmt.Sprintf(" and %d more", len(nodes)-most)
	}
	return text
}
