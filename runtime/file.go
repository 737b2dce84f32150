package runtime

import (
	"fmt"
	"slices"
	"strings"

	"hipdnn/plan"
)

// LoadFile loads the entry of a plan file that fits a device, which is named as for [Open]. With no name,
// it takes the first device that the file has code for, an emulated one last.
func LoadFile(data []byte, device string) (*Executable, error) {
	f, err := plan.Unmarshal(data)
	if err != nil {
		return nil, err
	}
	if device == "" {
		devices := Devices()
		for _, arch := range f.Archs() {
			if strings.HasPrefix(arch, "host:") {
				devices = append(devices, host(arch))
			}
		}
		device = devices[max(slices.IndexFunc(devices, func(d *Device) bool {
			return slices.ContainsFunc(f.Plans, func(p *plan.Plan) bool { return p.Fits(d.Arch) })
		}), 0)].Name
	}
	d, err := Open(device)
	if err != nil {
		return nil, err
	}
	p, err := f.For(d.Arch)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Name, err)
	}
	return d.Load(p)
}
