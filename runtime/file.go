package runtime

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"hipdnn/plan"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// LoadFile loads the entry of a plan file that fits a device, which is named as for [Open]. With no name,
// it takes the first device that the file has code for, an emulated one last. The result shares data's memory.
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
	e, err := d.Load(p)
	if err != nil {
		return nil, err
	}
	for _, other := range f.Plans {
		if other == p || other.Arch != p.Arch {
			continue
		}
		loaded, err := d.load(other, e)
		if err != nil {
			return nil, errors.Join(err, e.Close())
		}
		e.others = append(e.others, loaded)
	}
	return e, nil
}

// Sizes returns e, and if it came from a file that holds a model at several sizes, the others. Closing e closes them
// all. [Executable.Run] and [Executable.Bind] choose among them by the dims of their inputs.
func (e *Executable) Sizes() []*Executable { return append([]*Executable{e}, e.others...) }

// taking returns the executable, with fixed shapes, that takes some inputs. It prefers that of an idle binding.
func (e *Executable) taking(inputs map[string]*tensor.Array) (*Executable, error) {
	var refusals []error
	for _, size := range e.Sizes() {
		sized, err := size.sizedFor(inputs)
		if err == nil {
			return sized, nil
		}
		refusals = append(refusals, err)
	}
	return nil, fmt.Errorf("%w: %w", ErrBuffer, errors.Join(refusals...))
}

func (e *Executable) sizedFor(inputs map[string]*tensor.Array) (*Executable, error) {
	if len(e.plan.Dims) == 0 {
		return e, e.plan.Takes(inputs)
	}
	sizes, err := e.plan.SizesOf(inputs)
	if err != nil {
		return nil, err
	}
	sized := e.idle.executable(sizes)
	if sized == nil {
		if sized, err = e.At(sizes...); err != nil {
			return nil, err
		}
	}
	if err := sized.plan.Takes(inputs); err != nil {
		return nil, fmt.Errorf("at %s: %w", dim.Describe(e.plan.Dims, sizes), err)
	}
	return sized, nil
}
