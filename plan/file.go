package plan

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"hipdnn/internal/flat"
	"hipdnn/internal/num"
	"hipdnn/tensor"
)

// The fields below are numbered as in plan.fbs.
const (
	version    = 2 // version 1 has no constants, tensor maps, ragged tensors or scalars passed by value
	identifier = "HDNP"
)

// Errors that a caller can act on.
var (
	ErrFormat  = errors.New("bad plan file")
	ErrNoEntry = errors.New("no code for this device")
)

// File is a graph, compiled for one or more architectures.
type File struct {
	Plans []*Plan
	Graph []byte // in hipDNN's JSON form
}

// Is reports whether data starts as a plan file does.
func Is(data []byte) bool { return len(data) >= 8 && string(data[4:8]) == identifier }

// Marshal returns the file's bytes. Equal files give equal bytes.
func (f *File) Marshal() []byte { return f.marshal(version) }

func (f *File) marshal(version int) []byte {
	b := flat.NewBuilder()
	constants := [][]byte{nil} // which plans share
	plans := flat.Map(f.Plans, func(p *Plan) flat.Offset {
		tensors := flat.Map(p.Tensors, func(t Tensor) flat.Offset {
			var fallback any
			if t.Default != nil {
				fallback = tensor.From(tensor.F64, []float64{*t.Default}).Data
			}
			return b.Table(t.UID, t.Name, int(t.Type), t.Dims, t.Strides, t.Alignment, t.Output, t.ByValue, fallback, t.Ragged, t.RaggedMultiplier)
		})
		launches := flat.Map(p.Launches, func(l Launch) flat.Offset {
			args := flat.Map(l.Args, func(a Arg) flat.Offset {
				if a.Boxes != nil {
					return b.Table(a.Tensor, a.Offset, a.Boxes.Dims, a.Boxes.Strides, a.Boxes.Box)
				}
				return b.Table(a.Tensor, a.Offset)
			})
			return b.Table(l.Kernel, l.Blocks, l.Threads, l.SharedBytes, args, l.BytesMoved, l.FLOPs)
		})
		number := slices.IndexFunc(constants, func(c []byte) bool { return bytes.Equal(c, p.Constants) })
		if number < 0 {
			number, constants = len(constants), append(constants, p.Constants)
		}
		return b.Table(p.Arch, p.Name, tensors, p.WorkspaceBytes, launches, p.Code, number)
	})
	shared := flat.Map(constants[1:], func(c []byte) flat.Offset { return b.Table(c) })
	b.FinishWithFileIdentifier(b.Table(version, plans, f.Graph, shared), []byte(identifier))
	sum := sha256.Sum256(b.FinishedBytes())
	return slices.Concat(b.FinishedBytes(), sum[:])
}

// Unmarshal reads and checks a file. The result shares data's memory.
func Unmarshal(data []byte) (*File, error) {
	if !Is(data) {
		return nil, fmt.Errorf("%w: it starts with %q, not with a plan's identifier", ErrFormat, data[:min(len(data), 16)])
	}
	// What a file holds is worth telling even if the rest cannot be trusted.
	var found int
	var archs []string
	_ = flat.Read(data, func(root flat.Table) {
		found = root.Int(0)
		flat.Tables(root, 1, func(t flat.Table) bool {
			archs = append(archs, fmt.Sprintf("%.40q", t.String(0)))
			return true
		})
	})
	holds := fmt.Sprintf("its %d bytes name code for %v", len(data), archs[:min(len(archs), 20)])
	body := data[:max(len(data)-sha256.Size, 0)]
	if sum := sha256.Sum256(body); !bytes.Equal(sum[:], data[len(body):]) {
		return nil, fmt.Errorf("%w: it is truncated or altered, as its checksum shows; %s; copy or compile it again", ErrFormat, holds)
	}
	if found < 1 || found > version {
		return nil, fmt.Errorf("%w: it has format version %d, and this program reads versions 1 to %d; %s; use a newer hipdnn, or compile it again",
			ErrFormat, found, version, holds)
	}
	f := &File{}
	err := flat.Read(body, func(root flat.Table) {
		constants := append([][]byte{nil}, flat.Tables(root, 3, func(t flat.Table) []byte { return t.Bytes(0) })...)
		f.Plans, f.Graph = flat.Tables(root, 1, func(t flat.Table) *Plan { return readPlan(t, constants[t.Int(6)]) }), root.Bytes(2)
	})
	if err == nil && len(f.Plans) == 0 {
		err = errors.New("it holds no plan")
	}
	for _, p := range f.Plans {
		err = errors.Join(err, p.Check())
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrFormat, err)
	}
	return f, nil
}

func readPlan(t flat.Table, constants []byte) *Plan {
	tensors := flat.Tables(t, 2, func(t flat.Table) Tensor {
		var fallback *float64
		if t.Has(8) {
			fallback = new(tensor.F64.Decode(t.Bytes(8)))
		}
		return Tensor{Output: t.Bool(6), ByValue: t.Bool(7), Default: fallback, Ragged: t.String(9), RaggedMultiplier: t.Int(10), Desc: tensor.Desc{
			UID: int64(t.Int(0)), Name: t.String(1), Type: tensor.Type(t.Int(2)), Dims: t.Ints(3), Strides: t.Ints(4), Alignment: t.Int(5),
		}}
	})
	launches := flat.Tables(t, 4, func(t flat.Table) Launch {
		args := flat.Tables(t, 4, func(t flat.Table) Arg {
			a := Arg{Tensor: t.Int(0), Offset: t.Int(1)}
			if t.Has(2) {
				a.Boxes = &tensor.Boxes{Dims: t.Ints(2), Strides: t.Ints(3), Box: t.Ints(4)}
			}
			return a
		})
		return Launch{Kernel: t.String(0), Blocks: t.Int(1), Threads: t.Int(2), SharedBytes: t.Int(3), Args: args, BytesMoved: t.Int(5), FLOPs: t.Int(6)}
	})
	return &Plan{Arch: t.String(0), Name: t.String(1), Tensors: tensors, WorkspaceBytes: t.Int(3), Launches: launches, Code: t.Bytes(5), Constants: constants}
}

// Check returns an error unless the plan's parts fit together. It cannot vouch for the code.
func (p *Plan) Check() error {
	if p == nil || len(p.Code) == 0 || p.WorkspaceBytes < 0 {
		return errors.New("the plan holds no code, or asks for a negative workspace")
	}
	for _, t := range p.Tensors {
		if !t.Type.Valid() || len(t.Dims) == 0 || len(t.Strides) != len(t.Dims) || !num.IsPow2(t.Alignment) ||
			slices.Min(t.Dims) < 1 || slices.Min(t.Strides) < 0 || t.Bytes() < 1 || t.ByValue && (t.Output || t.Elements() != 1) {
			return fmt.Errorf("tensor %q has no valid shape", t.Name)
		}
		if t.Ragged != "" && (len(t.Dims) < 3 || t.RowCapacity() == 0 || !slices.ContainsFunc(p.Tensors, func(o Tensor) bool {
			return o.Name == t.Ragged && !o.Output && !o.ByValue && o.Elements() == t.Dims[0]+1
		})) {
			return fmt.Errorf("tensor %q has no valid offsets", t.Name)
		}
	}
	for _, l := range p.Launches {
		outside := func(a Arg) bool {
			if b := a.Boxes; b != nil && (len(b.Dims) < 1 || len(b.Dims) > 5 || len(b.Strides) != len(b.Dims) || len(b.Box) != len(b.Dims)) {
				return true
			}
			return a.Tensor < Constants || a.Tensor >= len(p.Tensors) || a.Offset < 0 || a.Tensor == Constants && a.Offset >= len(p.Constants)
		}
		if min(l.Blocks, l.Threads, l.SharedBytes+1) < 1 || max(l.Blocks, l.Threads, l.SharedBytes) > math.MaxInt32 || slices.ContainsFunc(l.Args, outside) {
			return fmt.Errorf("the launch of %q has no valid size, or an argument that is not in the plan", l.Kernel)
		}
	}
	return nil
}

// Fits reports whether the plan runs on a device of the given architecture. Each feature that the plan's target id
// sets, such as xnack-, must be set likewise there.
func (p *Plan) Fits(arch string) bool {
	have, want := strings.Split(arch, ":"), strings.Split(p.Arch, ":")
	if have[0] == "host" && (len(have) > 1) != (len(want) > 1) { // emulation is no feature of the host
		return false
	}
	return have[0] == want[0] && !slices.ContainsFunc(want, func(f string) bool { return !slices.Contains(have, f) })
}

// For returns the most specific plan that fits an architecture.
func (f *File) For(arch string) (best *Plan, err error) {
	for _, p := range f.Plans {
		if p.Fits(arch) && (best == nil || len(p.Arch) > len(best.Arch)) {
			best = p
		}
	}
	if best == nil {
		return nil, fmt.Errorf("%w: it is a %s, and the file holds %s; add it to --arch and compile again", ErrNoEntry, arch, strings.Join(f.Archs(), ", "))
	}
	return best, nil
}

// Archs lists the architectures of the plans.
func (f *File) Archs() (archs []string) {
	for _, p := range f.Plans {
		archs = append(archs, p.Arch)
	}
	return archs
}
