package ir

import "slices"

// Choices lets a tuner overrule the scheduler's heuristics, and shows it what there is to choose from. Problems and options are named by
// text that does not depend on the graph, so a choice serves every graph that poses the same problem.
type Choices struct {
	Picked  map[string]string // by problem
	Offered []Offer

	Everywhere string // is picked for each problem that offers it
	Frugal     bool   // leaves out the rewrites that trade workspace for speed
	TF32       bool   // lets a contraction of floats read only ten bits of each operand's fraction
	Atomics    bool   // lets the parts of a sum be added in memory, in any order
}

// Offer is the options for a problem, besides [Default].
type Offer struct {
	Problem string
	Options []string
}

// Default is the option that leaves a problem to the heuristics.
const Default = "default"

// Pick returns the position of the option that is picked for a problem, or -1 for the default. Nil Choices pick nothing.
func (c *Choices) Pick(problem string, options []string) int {
	if c == nil {
		return -1
	}
	if !slices.ContainsFunc(c.Offered, func(o Offer) bool { return o.Problem == problem }) {
		c.Offered = append(c.Offered, Offer{problem, options})
	}
	if i := slices.Index(options, c.Everywhere); i >= 0 {
		return i
	}
	return slices.Index(options, c.Picked[problem])
}
