package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"hipdnn"
	"hipdnn/engine/knob"
	"hipdnn/internal/driver/build"
	"hipdnn/ir/tunable"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

const (
	randomGraphs = 2000
	// tuningRounds is at least the number of options that any problem offers.
	tuningRounds = 36
)

// chipKinds has a chip for each kind of matrix instruction and memory pipeline.
var chipKinds = []string{"gfx942", "sm_90", "gfx1100", "host", "gfx90a", "sm_80", "gfx1201", "gfx1030", "gfx950"}

// testCase is one way to compile one graph.
type testCase struct {
	name    string
	graph   *ops.Graph
	chip    string
	backend jit.Backend
	knobs   knob.Settings
	// pick chooses an option for a problem. If it is nil, the heuristics choose.
	pick func(tunable.Offer) tunable.Option
}

func (c testCase) schedule() (*build.Unit, error) {
	picked := map[tunable.Problem]tunable.Option{}
	for {
		u, err := build.New(c.chip, c.backend)
		if err != nil {
			return nil, err
		}
		u.Knobs, u.Choices = c.knobs, &tunable.Choices{Picked: picked}
		if err := u.Schedule(c.graph, nil); err != nil || c.pick == nil {
			return u, err
		}
		// One choice may give rise to other problems, so schedule again until each has its answer.
		known := len(picked)
		for _, offer := range u.Choices.Offered {
			if !offer.Recorded && len(offer.Options) > 0 {
				picked[offer.Problem] = c.pick(offer)
			}
		}
		if len(picked) == known {
			return u, nil
		}
	}
}

func allCases() ([]testCase, error) {
	paths, err := filepath.Glob("testdata/workloads/*/*.json")
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("there are no workloads here; run this from the root of the repository")
	}
	var all []testCase
	for _, path := range paths {
		g, err := hipdnn.ReadGraph(path)
		if err != nil {
			return nil, err
		}
		name := strings.TrimSuffix(strings.TrimPrefix(path, "testdata/workloads/"), ".json")
		all = append(all, onEveryChip(name, g)...)
		all = append(all, withKnobs(name, g)...)
		if strings.HasPrefix(name, "full") {
			all = append(all, withEveryOption(name, g)...)
		}
	}
	all = slices.Concat(all, attentionVariants(), onEveryChip("grouped convolution", groupedConvolution()))
	for seed := range randomGraphs {
		g := testkit.Graphs().Example(seed)
		for _, chip := range []string{chipKinds[seed%2], chipKinds[2+seed%(len(chipKinds)-2)]} {
			all = append(all, testCase{
				name: fmt.Sprintf("random/%d/%s", seed, chip), graph: g, chip: chip, backend: jit.HIP,
			})
		}
	}
	return all, nil
}

func onEveryChip(name string, g *ops.Graph) (all []testCase) {
	for _, chip := range target.Names() {
		for _, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
			if backend == jit.HIP || strings.HasPrefix(chip, "gfx") {
				all = append(all, testCase{
					name: fmt.Sprint(name, "/", chip, "/", backend), graph: g, chip: chip, backend: backend,
				})
			}
		}
	}
	return all
}

func withKnobs(name string, g *ops.Graph) (all []testCase) {
	for _, knobs := range []knob.Settings{{build.TF32Knob: 1}, {build.AtomicsKnob: 1}, {build.FusionKnob: 0}} {
		for _, chip := range chipKinds[:2] {
			all = append(all, testCase{
				name: fmt.Sprint(name, "/", chip, "/", knobs), graph: g, chip: chip, backend: jit.HIP, knobs: knobs,
			})
		}
	}
	return all
}

// withEveryOption takes each tile for all problems at once, and then each number of splits.
func withEveryOption(name string, g *ops.Graph) (all []testCase) {
	const splitRounds = 6
	for _, chip := range chipKinds[:4] {
		for round := range tuningRounds + splitRounds {
			pick := func(offer tunable.Offer) tunable.Option {
				option := offer.Options[round%len(offer.Options)]
				isSplit := option.Splits > 0
				if isSplit != (round >= tuningRounds) || isSplit && offer.Problem.Batch > 1 && offer.Problem.K > 0 {
					return tunable.Option{} // a GEMM that has been split has a batch, and is not split again
				}
				return option
			}
			all = append(all, testCase{
				name: fmt.Sprint(name, "/", chip, "/option", round), graph: g, chip: chip, backend: jit.HIP, pick: pick,
			})
		}
	}
	return all
}

// attentionVariants draws combinations of attention's options, which few random graphs have.
func attentionVariants() (all []testCase) {
	const count = 400
	random := rand.New(rand.NewPCG(1, 1))
	for number := range count {
		var variant testkit.AttentionCase
		for _, choices := range testkit.AttentionOptions {
			choice := choices[random.IntN(len(choices))]
			if !append(variant, choice).Valid() {
				choice = choices[0]
			}
			variant = append(variant, choice)
		}
		g, chip := ops.NewGraph("attention"), chipKinds[number%len(chipKinds)]
		variant.Add(g)
		all = append(all, testCase{
			name: fmt.Sprintf("attention/%d/%s", number, chip), graph: g, chip: chip, backend: jit.HIP,
		})
	}
	return all
}

// groupedConvolution has groups so small that several share one GEMM.
func groupedConvolution() *ops.Graph {
	g := ops.NewGraph("grouped")
	x, w := g.Input("x", tensor.F16, 32, 128, 56, 56), g.Input("w", tensor.F16, 128, 4, 3, 3)
	g.Output("y", ops.Conv(x.ChannelsLast(), w.ChannelsLast(), ops.Padded(1, 1)))
	return g
}
