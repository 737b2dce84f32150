package build

import (
	"slices"
	"strings"

	"hipdnn/internal/logging"
	"hipdnn/internal/tuning"
	"hipdnn/ir"
)

// TuningKey returns the name under which a record keeps an architecture's choices, which its features do not change.
func TuningKey(arch string) string {
	chip, emulated := strings.CutPrefix(arch, "host:")
	chip, _, _ = strings.Cut(chip, ":")
	return map[bool]string{true: "host:"}[emulated] + chip
}

// Recorded returns the choices in the unit's record. One that cannot be read has none.
func (u *Unit) Recorded() map[string]string {
	picked, err := tuning.Load(tuning.Path(u.TuningFile), TuningKey(u.Arch))
	if err != nil {
		logging.Warn("tuning", "ignoring %v", err)
	}
	return picked
}

// checkChoices warns of a recorded option that is no longer offered, and that the heuristic has therefore replaced.
func checkChoices(c *ir.Choices) {
	for i := 0; c != nil && i < len(c.Offered); i++ {
		if option, ok := c.Picked[c.Offered[i].Problem]; ok && option != ir.Default && !slices.Contains(c.Offered[i].Options, option) {
			logging.Warn("tuning", "ignoring the stale choice %q for %s; tune again", option, c.Offered[i].Problem)
		}
	}
}
