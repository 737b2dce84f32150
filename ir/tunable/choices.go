package tunable

import (
	"cmp"
	"slices"

	"hipdnn/internal/base/num"
)

// Choices overrules the scheduler's heuristics, and collects the problems that a graph poses.
type Choices struct {
	Picked  map[Problem]Option
	Offered []Offer

	// Tile names the tile of every GEMM. TileRefusal then says which first could not have it, and why.
	Tile, TileRefusal string

	Frugal  bool // leaves out the rewrites that trade workspace for speed
	TF32    bool // lets a GEMM of floats read only ten bits of each operand's fraction
	Atomics bool // lets the partial sums of a split be added in memory, in any order
}

// Offer is a problem that the scheduler has posed.
type Offer struct {
	Problem Problem
	Options []Option // that are worth timing, besides the default
	// Recorded says whether the problem has an entry in [Choices.Picked], and Illegal whether that could not be used.
	Recorded, Illegal bool
}

// Pick notes an offer, and returns the option that is picked for its problem, if there is one and it is legal. That
// option need not be among those offered. Nil Choices pick nothing.
//
// For attention, the problem's Version1Nodes is the number of nodes that the kernel has now.
func (c *Choices) Pick(problem Problem, offered []Option, legal func(Option) bool) (Option, bool) {
	if c == nil {
		return Option{}, false
	}
	nodes := problem.Version1Nodes
	problem.Version1Nodes = 0
	option, recorded := c.Picked[problem]
	if !recorded && problem.Kind == AttentionTile {
		option, recorded = c.converted(problem, nodes)
	}
	picked := option != Option{}
	illegal := picked && !legal(option)
	if !slices.ContainsFunc(c.Offered, func(o Offer) bool { return o.Problem == problem }) {
		c.Offered = append(c.Offered, Offer{Problem: problem, Options: offered, Recorded: recorded, Illegal: illegal})
	}
	return option, picked && !illegal
}

// converted finds the attention entry from version 1 that fits a problem. Passes change the number of nodes over time,
// so the nearest number is taken.
func (c *Choices) converted(problem Problem, nodes int) (Option, bool) {
	problem.ScoreTensors, problem.KeysAsRows = 0, false
	var matches []Problem
	for entry := range c.Picked {
		problem.Version1Nodes = entry.Version1Nodes
		if entry.Version1Nodes > 0 && entry == problem {
			matches = append(matches, entry)
		}
	}
	if len(matches) == 0 {
		return Option{}, false
	}
	nearest := slices.MinFunc(matches, func(a, b Problem) int {
		return cmp.Or(num.Abs(a.Version1Nodes-nodes)-num.Abs(b.Version1Nodes-nodes), a.Version1Nodes-b.Version1Nodes)
	})
	return c.Picked[nearest], true
}

// PickSplits returns into how many splits a sum of so many terms is cut: as many as are picked, or else the
// heuristic's. It offers numbers around that one, up to a limit.
func (c *Choices) PickSplits(problem Problem, heuristic, mostOffered, terms int) int {
	const leastTerms = 64 // in one split
	counts := []int{1, 2, heuristic / 2, heuristic * 3 / 4, heuristic * 3 / 2, heuristic * 2}
	slices.Sort(counts)
	var offered []Option
	for _, count := range slices.Compact(counts) {
		if count >= 1 && count <= mostOffered && count != heuristic {
			offered = append(offered, Option{Splits: count})
		}
	}
	legal := func(o Option) bool {
		return o == Option{Splits: o.Splits} && o.Splits >= 1 && o.Splits <= max(terms/leastTerms, 1)
	}
	if o, picked := c.Pick(problem, offered, legal); picked {
		return o.Splits
	}
	return heuristic
}
