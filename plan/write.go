package plan

import (
	"crypto/sha256"
	"io"
	"slices"

	"hipdnn/internal/base/flatbuf"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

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

// pieces returns the file's bytes: the buffer, each block of constants, and the buffer's checksum.
func (f *File) pieces(version int) [][]byte {
	w := &writer{builder: flatbuf.NewBuilder()}
	b := w.builder
	plans := flatbuf.Map(f.Plans, w.plan)
	constants := flatbuf.Map(w.constants, func(c []byte) flatbuf.Offset { return b.Table(nil, len(c), crc(c)) })
	root := b.Table(version, plans, f.Graph, constants, flatbuf.Map(w.graphs, w.block), f.EarlierMeanings)
	b.FinishWithFileIdentifier(root, []byte(identifier))
	sum := sha256.Sum256(b.FinishedBytes())
	return slices.Concat([][]byte{b.FinishedBytes()}, w.constants, [][]byte{sum[:]})
}

// writer writes the tables of a file, and collects the blocks that its plans share.
type writer struct {
	builder           flatbuf.Builder
	constants, graphs blocks
}

func (w *writer) block(data []byte) flatbuf.Offset { return w.builder.Table(data) }

func (w *writer) plan(p *Plan) flatbuf.Offset {
	b := w.builder
	tensors := flatbuf.Map(p.Tensors, w.tensor)
	launches := flatbuf.Map(p.Launches, w.launch)
	weights := flatbuf.Map(p.Weights, func(x Weight) flatbuf.Offset { return b.Table(x.UID, x.Offset) })
	checks := flatbuf.Map(p.IndexChecks, func(c IndexCheck) flatbuf.Offset {
		return b.Table(c.Node, c.Length, c.Offset, c.IsStart)
	})
	taps := flatbuf.Map(p.Taps, func(t Tap) flatbuf.Offset {
		return b.Table(t.UID, int(t.Type), t.Dims, t.Strides, t.Launch, t.Tensor, t.Offset, t.Exclusive)
	})
	dims := flatbuf.Map(p.Dims, func(r dim.Range) flatbuf.Offset { return b.Table(r.Name, r.Min, r.Max, r.Multiple) })
	steps := flatbuf.Map(p.Steps, func(s Step) flatbuf.Offset { return b.Table(int(s.Op), s.A, s.B) })
	return b.Table(p.Arch, p.Name, tensors, p.WorkspaceBytes, launches, p.Code, w.constants.number(p.Constants),
		flatbuf.Map(p.MoreCode, w.block), weights, w.graphs.number(p.Graph), p.TF32, p.Atomics, p.FlushesHalves,
		p.RoundsHalves, checks, taps, flatbuf.Map(p.FixedInputs, b.CreateString), dims, steps, p.Formulas,
		p.RoundsStates, p.ShortensSums)
}

func (w *writer) tensor(t Tensor) flatbuf.Offset {
	var fallback any
	if t.Default != nil {
		fallback = tensor.From(tensor.F64, []float64{*t.Default}).Data
	}
	return w.builder.Table(t.UID, t.Name, int(t.Type), t.Dims, t.Strides, t.Alignment, t.Output, t.ByValue, fallback,
		t.Ragged, t.RaggedMultiplier, t.Overwrites, flatbuf.Map(t.RaggedLengths, w.builder.CreateString), t.Confined,
		t.Replaces, t.Partial)
}

func (w *writer) launch(l Launch) flatbuf.Offset {
	args := flatbuf.Map(l.Args, w.arg)
	return w.builder.Table(
		l.Kernel, l.Blocks, l.Threads, l.SharedBytes, args, l.BytesMoved, l.FLOPs, l.Module, l.Copy, l.Dependent)
}

func (w *writer) arg(a Arg) flatbuf.Offset {
	if m := a.TensorMap; m != nil {
		return w.builder.Table(a.Tensor, a.Offset, m.Dims, m.Strides, m.Box, false, m.Lower, m.Upper, m.Steps)
	}
	return w.builder.Table(a.Tensor, a.Offset, nil, nil, nil, a.Rows)
}
