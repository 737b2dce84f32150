package plan

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"hipdnn/internal/base/flatbuf"
	"hipdnn/internal/base/targetid"
	"hipdnn/tensor"
)

// The fields below are numbered as in plan.fbs.
const (
	version    = 4
	identifier = "HDNP"
)

// Errors that a caller can act on.
var (
	ErrFormat  = errors.New("bad plan file")
	ErrNoEntry = errors.New("no code for this device")
)

// File is a graph, compiled for one or more architectures. Several plans for one are a model at several sizes.
type File struct {
	Plans []*Plan
	Graph []byte // in hipDNN's JSON form
	// EarlierMeanings says that the graphs mean what they did in files before version 4, as the code does. In those,
	// attention without a scale takes 1/sqrt(D), amax_s is a probability, a ragged batch ends at the next offset,
	// a conversion to a virtual 16-bit float may be left out, and int64 is computed as double.
	EarlierMeanings bool
}

// Is reports whether data starts as a plan file does.
func Is(data []byte) bool { return len(data) >= 8 && string(data[4:8]) == identifier }

// Marshal returns the file's bytes. Equal files give equal bytes.
func (f *File) Marshal() []byte { return slices.Concat(f.pieces(version)...) }

// WriteTo writes what Marshal returns, without a copy of the constants.
func (f *File) WriteTo(w io.Writer) (int64, error) {
	var written int64
	for _, piece := range f.pieces(version) {
		n, err := w.Write(piece)
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// shared lists blocks of bytes, each once, and numbers them from 1.
type shared [][]byte

func (s *shared) number(data []byte) int {
	at := slices.IndexFunc(*s, func(other []byte) bool { return bytes.Equal(other, data) })
	if at < 0 && len(data) > 0 {
		at, *s = len(*s), append(*s, data)
	}
	return at + 1
}

func (s shared) at(number int) []byte {
	if number == 0 {
		return nil
	}
	return s[number-1]
}

// crc checks constants, for which SHA-256 would take most of a start.
func crc(data []byte) int { return int(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))) }

func (f *File) pieces(version int) [][]byte {
	b := flatbuf.NewBuilder()
	var constants, graphs shared
	block := func(data []byte) flatbuf.Offset { return b.Table(data) }
	plans := flatbuf.Map(f.Plans, func(p *Plan) flatbuf.Offset {
		tensors := flatbuf.Map(p.Tensors, func(t Tensor) flatbuf.Offset {
			var fallback any
			if t.Default != nil {
				fallback = tensor.From(tensor.F64, []float64{*t.Default}).Data
			}
			return b.Table(t.UID, t.Name, int(t.Type), t.Dims, t.Strides, t.Alignment, t.Output, t.ByValue, fallback,
				t.Ragged, t.RaggedMultiplier, t.Overwrites,
				flatbuf.Map(t.RaggedLengths, b.CreateString), t.Confined)
		})
		launches := flatbuf.Map(p.Launches, func(l Launch) flatbuf.Offset {
			args := flatbuf.Map(l.Args, func(a Arg) flatbuf.Offset {
				if a.TensorMap != nil {
					return b.Table(a.Tensor, a.Offset, a.TensorMap.Dims, a.TensorMap.Strides, a.TensorMap.Box)
				}
				return b.Table(a.Tensor, a.Offset, nil, nil, nil, a.Rows)
			})
			return b.Table(l.Kernel, l.Blocks, l.Threads, l.SharedBytes, args, l.BytesMoved, l.FLOPs, l.Module)
		})
		weights := flatbuf.Map(p.Weights, func(w Weight) flatbuf.Offset { return b.Table(w.UID, w.Offset) })
		checks := flatbuf.Map(p.IndexChecks, func(c IndexCheck) flatbuf.Offset {
			return b.Table(c.Node, c.Length, c.Offset)
		})
		taps := flatbuf.Map(p.Taps, func(t Tap) flatbuf.Offset {
			return b.Table(t.UID, int(t.Type), t.Dims, t.Strides, t.Launch, t.Tensor, t.Offset, t.Exclusive)
		})
		return b.Table(p.Arch, p.Name, tensors, p.WorkspaceBytes, launches, p.Code, constants.number(p.Constants),
			flatbuf.Map(p.MoreCode, block), weights, graphs.number(p.Graph),
			p.TF32, p.Atomics, p.FlushesHalves, p.RoundsHalves, checks, taps,
			flatbuf.Map(p.FixedInputs, b.CreateString))
	})
	outside := flatbuf.Map(constants, func(c []byte) flatbuf.Offset { return b.Table(nil, len(c), crc(c)) })
	b.FinishWithFileIdentifier(b.Table(version, plans, f.Graph, outside, flatbuf.Map(graphs, block), f.EarlierMeanings),
		[]byte(identifier))
	sum := sha256.Sum256(b.FinishedBytes())
	return slices.Concat([][]byte{b.FinishedBytes()}, constants, [][]byte{sum[:]})
}

// readConstants returns the blocks of constants, and the bytes before those that follow the buffer. It panics if they
// are damaged.
func readConstants(root flatbuf.Table, body []byte) (blocks shared, buffer []byte) {
	tables := flatbuf.Tables(root, 3, func(t flatbuf.Table) flatbuf.Table { return t })
	for _, t := range slices.Backward(tables) {
		data := t.Bytes(0)
		if size := t.Int(1); size != 0 {
			body, data = body[:len(body)-size], body[len(body)-size:]
			if crc(data) != t.Int(2) {
				panic(errors.New("its constants have changed"))
			}
		}
		blocks = append(blocks, data)
	}
	slices.Reverse(blocks)
	return blocks, body
}

// Unmarshal reads and checks a file. The result shares data's memory.
func Unmarshal(data []byte) (*File, error) {
	if !Is(data) {
		return nil, fmt.Errorf("%w: it starts with %q, not with a plan's identifier",
			ErrFormat, data[:min(len(data), 16)])
	}
	// What a file holds is worth telling even if the rest cannot be trusted.
	var found int
	var archs []string
	_ = flatbuf.Read(data, func(root flatbuf.Table) {
		found = root.Int(0)
		flatbuf.Tables(root, 1, func(t flatbuf.Table) bool {
			archs = append(archs, fmt.Sprintf("%.40q", t.String(0)))
			return true
		})
	})
	holds := fmt.Sprintf("its %d bytes name code for %v", len(data), archs[:min(len(archs), 20)])
	end := max(len(data)-sha256.Size, 0)
	var constants shared
	var body []byte
	_ = flatbuf.Read(data[:end], func(root flatbuf.Table) { constants, body = readConstants(root, data[:end]) })
	if sum := sha256.Sum256(body); body == nil || !bytes.Equal(sum[:], data[end:]) {
		return nil, fmt.Errorf("%w: it is truncated or altered, as its checksum shows; %s; copy or compile it again",
			ErrFormat, holds)
	}
	if found < 1 || found > version {
		return nil, fmt.Errorf(
			"%w: it has format version %d, and this program reads versions 1 to %d; %s; use a newer hipdnn, or "+
				"compile it again",
			ErrFormat, found, version, holds)
	}
	f := &File{}
	err := flatbuf.Read(body, func(root flatbuf.Table) {
		graphs := flatbuf.Tables(root, 4, readBlock)
		f.Plans = flatbuf.Tables(root, 1, func(t flatbuf.Table) *Plan { return readPlan(t, constants, graphs) })
		f.Graph = root.Bytes(2)
		f.EarlierMeanings = root.Bool(5)
	})
	if found < 4 {
		f.migrateToVersion4()
	}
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

// migrateToVersion4 writes down what earlier versions took for granted.
func (f *File) migrateToVersion4() {
	f.EarlierMeanings = true
	for _, p := range f.Plans {
		p.FlushesHalves = targetid.Processor(strings.TrimPrefix(p.Arch, "host:")) == "gfx90a"
		for i := range p.Tensors {
			p.Tensors[i].Confined = p.Tensors[i].Ragged != ""
		}
	}
}

func readBlock(t flatbuf.Table) []byte { return t.Bytes(0) }

func readTap(t flatbuf.Table) Tap {
	return Tap{
		Desc:   tensor.Desc{UID: int64(t.Int(0)), Type: tensor.Type(t.Int(1)), Dims: t.Ints(2), Strides: t.Ints(3)},
		Launch: t.Int(4), Tensor: t.Int(5), Offset: t.Int(6), Exclusive: t.Bool(7),
	}
}

func readPlan(t flatbuf.Table, constants, graphs shared) *Plan {
	tensors := flatbuf.Tables(t, 2, func(t flatbuf.Table) Tensor {
		var fallback *float64
		if t.Has(8) {
			fallback = new(tensor.F64.Decode(t.Bytes(8)))
		}
		return Tensor{
			Desc: tensor.Desc{
				UID: int64(t.Int(0)), Name: t.String(1), Type: tensor.Type(t.Int(2)), Dims: t.Ints(3),
				Strides: t.Ints(4), Alignment: t.Int(5),
			},
			Output: t.Bool(6), ByValue: t.Bool(7), Default: fallback, Ragged: t.String(9), RaggedMultiplier: t.Int(10),
			Overwrites: t.Ints(11), RaggedLengths: t.Strings(12), Confined: t.Bool(13),
		}
	})
	launches := flatbuf.Tables(t, 4, func(t flatbuf.Table) Launch {
		args := flatbuf.Tables(t, 4, func(t flatbuf.Table) Arg {
			a := Arg{Tensor: t.Int(0), Offset: t.Int(1), Rows: t.Bool(5)}
			if t.Has(2) {
				a.TensorMap = &tensor.TensorMap{Dims: t.Ints(2), Strides: t.Ints(3), Box: t.Ints(4)}
			}
			return a
		})
		return Launch{
			Kernel: t.String(0), Blocks: t.Int(1), Threads: t.Int(2), SharedBytes: t.Int(3), Args: args,
			BytesMoved: t.Int(5), FLOPs: t.Int(6), Module: t.Int(7),
		}
	})
	return &Plan{
		Arch: t.String(0), Name: t.String(1), Tensors: tensors, WorkspaceBytes: t.Int(3), Launches: launches,
		Code:      t.Bytes(5),
		Constants: constants.at(t.Int(6)), MoreCode: flatbuf.Tables(t, 7, readBlock), Graph: graphs.at(t.Int(9)),
		TF32: t.Bool(10), Atomics: t.Bool(11),
		FlushesHalves: t.Bool(12), RoundsHalves: t.Bool(13), Taps: flatbuf.Tables(t, 15, readTap),
		FixedInputs: t.Strings(16),
		IndexChecks: flatbuf.Tables(t, 14, func(t flatbuf.Table) IndexCheck {
			return IndexCheck{t.String(0), t.Int(1), t.Int(2)}
		}),
		Weights: flatbuf.Tables(t, 8, func(t flatbuf.Table) Weight { return Weight{int64(t.Int(0)), t.Int(1)} }),
	}
}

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
