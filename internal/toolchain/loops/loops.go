// Package loops counts what the matrix loops of an AMD kernel execute, from its disassembly. Counts stand in for the
// timings that only AMD hardware could give.
package loops

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Loop is the instructions from the target of a backward branch to that branch, if matrix instructions are among them.
// Those that a branch may skip count too.
type Loop struct {
	// Products is the work of one iteration, in products of 16 x 16 x 16.
	Products float64 `json:"products"`
	// These count instructions for each product. Moves to and from AGPRs are vector instructions too.
	Vector    float64 `json:"vector"`
	AGPRMoves float64 `json:"agpr_moves"`
	LDS       float64 `json:"lds"`
	Global    float64 `json:"global"`
	Barriers  float64 `json:"barriers"`
	// LoadToWait is the least share of an iteration's products that lies between a global load and the wait for it. It
	// is 1 in a loop without loads.
	LoadToWait float64 `json:"load_to_wait"`
}

type instruction struct {
	address, target int64 // the target is -1 unless it is a branch
	name, operands  string
	products        float64
}

var (
	line      = regexp.MustCompile(`(?m)^  ([0-9a-f]+)\t(\w+)(.*?)(?: ; to ([0-9a-f]+))?$`)
	matrix    = regexp.MustCompile(`^v_(?:mfma|wmma)\w*?_(\d+)x(\d+)x(\d+)`)
	global    = regexp.MustCompile(`^(buffer|global)_(load|store|atomic)`)
	loadCount = regexp.MustCompile(`vmcnt\((\d+)\)`)
)

func parse(listing string) (all []instruction) {
	const productSize = 16 * 16 * 16
	for _, parts := range line.FindAllStringSubmatch(listing, -1) {
		in := instruction{name: parts[2], operands: strings.TrimSpace(parts[3]), target: -1}
		in.address, _ = strconv.ParseInt(parts[1], 16, 64)
		if target, err := strconv.ParseInt(parts[4], 16, 64); err == nil {
			in.target = target
		}
		if shape := matrix.FindStringSubmatch(in.name); shape != nil {
			in.products = 1.0 / productSize
			for _, side := range shape[1:] {
				length, _ := strconv.Atoi(side)
				in.products *= float64(length)
			}
		}
		all = append(all, in)
	}
	return all
}

// Find returns the matrix loops in one kernel's listing, as comgr prints it. Of those that start at the same
// instruction, it keeps the longest.
func Find(listing string) (found []Loop) {
	all, seen := parse(listing), map[int64]bool{}
	for end, branch := range slices.Backward(all) {
		start := slices.IndexFunc(all[:end], func(in instruction) bool { return in.address == branch.target })
		if start < 0 || seen[branch.target] || slices.ContainsFunc(all[start:end], instruction.endsProgram) {
			continue
		}
		seen[branch.target] = true
		if loop := count(all[start : end+1]); loop.Products > 0 {
			found = append(found, loop)
		}
	}
	slices.Reverse(found)
	return found
}

// endsProgram tells a loop from a subkernel's branch back to the kernel's end.
func (in instruction) endsProgram() bool { return in.name == "s_endpgm" }

func count(body []instruction) (l Loop) {
	for _, in := range body {
		switch {
		case in.products > 0:
			l.Products += in.products
		case strings.HasPrefix(in.name, "v_accvgpr"):
			l.AGPRMoves++
			l.Vector++
		case strings.HasPrefix(in.name, "v_"):
			l.Vector++
		case strings.HasPrefix(in.name, "ds_"):
			l.LDS++
		case global.MatchString(in.name):
			l.Global++
		case in.name == "s_barrier" || in.name == "s_barrier_wait":
			l.Barriers++
		}
	}
	if l.Products == 0 {
		return Loop{}
	}
	for _, field := range []*float64{&l.Vector, &l.AGPRMoves, &l.LDS, &l.Global, &l.Barriers} {
		*field /= l.Products
	}
	l.LoadToWait = min(leastDistance(body, l.Products)/l.Products, 1)
	return l
}

// leastDistance follows the queue of loads, which return in order, over two iterations. It returns the fewest products
// between a load and the wait that covers it, but at most a limit.
func leastDistance(body []instruction, limit float64) float64 {
	var issuedAt []float64
	least, done := limit, 0.0
	for _, in := range slices.Concat(body, body) {
		done += in.products
		if global.MatchString(in.name) && strings.Contains(in.name, "_load") {
			issuedAt = append(issuedAt, done)
		}
		if allowed, waits := in.loadsAllowed(); waits && len(issuedAt) > allowed {
			covered := len(issuedAt) - allowed
			least, issuedAt = min(least, done-issuedAt[covered-1]), issuedAt[covered:]
		}
	}
	return least
}

// loadsAllowed returns how many loads a wait leaves in flight, and whether the instruction is a wait for loads.
func (in instruction) loadsAllowed() (int, bool) {
	const loadCountShift = 8 // in the operand of RDNA 4's combined wait
	operand, _ := strconv.ParseInt(in.operands, 0, 32)
	switch in.name {
	case "s_wait_loadcnt":
		return int(operand), true
	case "s_wait_loadcnt_dscnt":
		return int(operand >> loadCountShift), true
	case "s_waitcnt":
		if found := loadCount.FindStringSubmatch(in.operands); found != nil {
			allowed, _ := strconv.Atoi(found[1])
			return allowed, true
		}
	}
	return 0, false
}
