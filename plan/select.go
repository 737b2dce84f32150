package plan

import (
	"fmt"
	"slices"
	"strings"

	"hipdnn/internal/base/targetid"
)

// Fits reports whether the plan runs on a device of the given architecture. Each feature that the plan's target id
// sets, such as xnack-, must be set likewise there. A generic target, such as gfx11-generic, fits its whole family.
func (p *Plan) Fits(arch string) bool {
	code, codeEmulated := strings.CutPrefix(p.Arch, "host:")
	device, deviceEmulated := strings.CutPrefix(arch, "host:")
	return codeEmulated == deviceEmulated && targetid.Runs(code, device)
}

// specificity orders the plans that fit one device: the chip's own before its family's, and then by their features.
func (p *Plan) specificity() int {
	const ownChip = 100
	features := strings.Count(p.Arch, ":")
	if targetid.IsGeneric(strings.TrimPrefix(p.Arch, "host:")) {
		return features
	}
	return ownChip + features
}

// For returns the most specific plan that fits an architecture, and of several sizes the first.
func (f *File) For(arch string) (best *Plan, err error) {
	for _, p := range f.Plans {
		if p.Fits(arch) && (best == nil || p.specificity() > best.specificity()) {
			best = p
		}
	}
	if best == nil {
		return nil, fmt.Errorf("%w: it is a %s, and the file holds %s; add it to --arch and compile again",
			ErrNoEntry, arch, strings.Join(f.Archs(), ", "))
	}
	return best, nil
}

// Archs lists the architectures of the plans.
func (f *File) Archs() (archs []string) {
	for _, p := range f.Plans {
		if !slices.Contains(archs, p.Arch) {
			archs = append(archs, p.Arch)
		}
	}
	return archs
}
