package build

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"hipdnn/internal/base/logging"
	"hipdnn/internal/base/targetid"
	"hipdnn/internal/driver/tuning"
	"hipdnn/ir/tunable"
)

// TuningKey returns the name under which a record keeps an architecture's choices, which its features do not change.
func TuningKey(arch string) string {
	if chip, emulated := strings.CutPrefix(arch, "host:"); emulated {
		return "host:" + targetid.Processor(chip)
	}
	return targetid.Processor(arch)
}

// Recorded returns the choices in the unit's record. One that cannot be read has none.
func (u *Unit) Recorded() map[tunable.Problem]tunable.Option {
	path := tuning.Path(u.TuningFile)
	picked, err := tuning.Load(path, TuningKey(u.Arch))
	if err != nil {
		logging.Warn("tuning", "ignoring %v", err)
	}
	if named := u.TuningFile != "" || os.Getenv(tuning.FileVariable) != ""; named && len(picked) == 0 {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			logging.Warn("tuning", "the tuning record %s does not exist, so the heuristics choose", path)
		}
	}
	return picked
}

// warnOfIllegalChoices names each recorded option that the heuristics have had to replace.
func warnOfIllegalChoices(c *tunable.Choices) {
	if c == nil {
		return
	}
	for _, offer := range c.Offered {
		if offer.Illegal {
			logging.Warn("tuning", "ignoring the recorded option for %v, which this chip cannot run; tune again",
				offer.Problem)
		}
	}
}
