package ops

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// Forward returns the operation that this is the gradient of, over the same tensors.
func (b *AttentionBackwardOp) Forward() *AttentionOp {
	return &AttentionOp{
		Q: b.Q, K: b.K, V: b.V, O: b.O, Stats: b.Stats, Scale: b.Scale, Bias: b.Bias, LengthsQ: b.LengthsQ,
		LengthsKV: b.LengthsKV,
		Seed:      b.Seed, Offset: b.Offset, DropoutMask: b.DropoutMask, DropoutScale: b.DropoutScale,
		AttentionParams: b.AttentionParams, Diagonal: b.Diagonal,
		Sink: b.Sink, Kept: b.Kept,
	}
}

// GivenLengths returns the tensors that say how many queries and keys each batch has, as lengths or as their running
// sums.
func (a *AttentionOp) GivenLengths() (queries, keys *Tensor) {
	return cmp.Or(a.LengthsQ, a.CumulativeQ), cmp.Or(a.LengthsKV, a.CumulativeKV)
}

// Reach returns how many keys past the diagonal a query sees, or -1 for all. A bound refines a causal mask.
func (a *AttentionOp) Reach() int {
	right := *cmp.Or(a.Right, new(-1))
	if right < 0 && (a.Causal || a.CausalBottomRight) {
		return 0
	}
	return right
}

// maskBlock is the side of the square that one bit of a block mask stands for.
const maskBlock = 128

// held returns how many keys or values a batch can have.
func held(x, pages *Tensor) index.Dim {
	if pages == nil {
		return x.shape()[2]
	}
	return index.Product(pages.shape()[1:]).Times(x.shape()[2])
}

// ScoreDims returns B, H, Sq and Skv of an operation whose inputs are valid.
func (a *AttentionOp) ScoreDims() []int { return dim.OfAll(a.scoreDims()) }

func (a *AttentionOp) scoreDims() []index.Dim {
	keys := held(a.K, a.PagesK).Min(held(a.V, a.PagesV))
	if a.MaxLengthKV != nil && *a.MaxLengthKV > 0 && (a.PagesK != nil || a.PagesV != nil) {
		keys = keys.Min(index.Const(int(*a.MaxLengthKV)))
	}
	return append(a.Q.shape()[:3], keys)
}

func (a *AttentionOp) checkOperands() error {
	q, k, v := a.Q.shape(), a.K.shape(), a.V.shape()
	if len(q) != 4 || len(k) != 4 || len(v) != 4 {
		return fmt.Errorf("%w: q, k and v need the dims batch, heads, length and head size", ErrShape)
	}
	if err := needStatic("the numbers and sizes of heads", q[1], k[1], v[1], q[3], v[3]); err != nil {
		return err
	}
	if k[3] != q[3] {
		return fmt.Errorf("%w: the head sizes of q and k, %v and %v, must be equal", ErrShape, q[3], k[3])
	}
	for i, x := range []*Tensor{a.K, a.V} {
		switch dims, pages := x.shape(), [...]*Tensor{a.PagesK, a.PagesV}[i]; {
		case !q[1].MultipleOf(dims[1].Int()):
			return fmt.Errorf("%w: the %v heads of %v must divide the %v of q", ErrShape, dims[1], x, q[1])
		case pages == nil && dims[0] != q[0]:
			return fmt.Errorf("%w: %v must have the batch of q, %v, or a page table", ErrShape, x, q[0])
		case pages != nil && (pages.shape()[0] != q[0] || x.Ragged != nil):
			return fmt.Errorf(
				"%w: the page table %v needs a row for each of the %v batches, and pages that are not ragged",
				ErrShape, pages, q[0])
		case pages != nil && exceeds(maxIndexed, index.Product(pages.shape()[1:]).Most(), dims[2].Most()),
			max(dims[0].Most(), dims[2].Most(), q[2].Most()) > maxIndexed:
			return fmt.Errorf("%w: a length, and the number of pages, may be at most 2^30", ErrUnsupported)
		}
	}
	if a.PagesK == nil && a.PagesV == nil && k[2] != v[2] {
		return fmt.Errorf("%w: there are %v keys but %v values", ErrShape, k[2], v[2])
	}
	return checkWork(append(a.scoreDims(), q[3].Max(v[3]))...)
}

func (a *AttentionOp) checkOptions() error {
	left, right, p := *cmp.Or(a.Left, new(-1)), *cmp.Or(a.Right, new(-1)), or(a.Dropout, 0)
	queries, keys := a.GivenLengths()
	var err error
	switch {
	case a.Diagonal.String() == "" || a.Implementation.String() == "" || a.CoreMode != 0 && !a.CoreMode.Valid():
		err = errors.New("diagonal_alignment, implementation or mma_core_mode is out of range")
	case a.Causal && a.CausalBottomRight:
		err = errors.New("causal_mask and causal_mask_bottom_right contradict each other; set one")
	case left < -1 || left == 0 || right < -1:
		err = fmt.Errorf(
			"left_bound %d must be at least 1, as it counts the diagonal, and right_bound %d at least 0; -1 is no "+
				"bound", left, right)
	case a.PaddingMask && queries == nil && keys == nil && a.Q.Ragged == nil && a.K.Ragged == nil:
		err = errors.New("padding_mask needs seq_len_q or seq_len_kv")
	case a.LengthsQ != nil && a.CumulativeQ != nil, a.LengthsKV != nil && a.CumulativeKV != nil:
		err = errors.New("give lengths as seq_len or as cu_seq_len, not both")
	case a.Scale != nil && a.ScaleValue != nil:
		err = errors.New("give the scale as a tensor or as attn_scale_value, not both")
	case !(p >= 0 && p < 1):
		err = fmt.Errorf("dropout_probability %v must be at least 0 and less than 1", p)
	case p > 0 && a.Seed == nil && a.DropoutMask == nil:
		err = errors.New("dropout needs a seed or a dropout_mask")
	case a.BlockMask != nil && a.BlockMask.Type != 0 && a.BlockMask.Type != tensor.U8 && a.BlockMask.Type != tensor.I8:
		err = errors.New("block_mask must hold bytes")
	default:
		return checkIndices(queries, keys, a.PagesK, a.PagesV, a.Seed, a.Offset)
	}
	return fmt.Errorf("%w: %w", ErrInvalid, err)
}

// serve checks that tensors broadcast to dims, where one of their heads may serve a run of heads. A nil tensor passes.
func serve(dims []index.Dim, tensors ...*Tensor) error {
	for _, t := range tensors {
		if t == nil {
			continue
		}
		own := slices.Clone(dims)
		if len(t.Dims) >= 3 && dims[1].Rem(t.shape()[len(t.Dims)-3]) == index.Zero {
			own[1] = t.shape()[len(t.Dims)-3]
		}
		if !broadcasts(t, own) {
			return fmt.Errorf("%w: %v must broadcast to %v", ErrShape, t, dims)
		}
	}
	return nil
}

func (a *AttentionOp) infer() error {
	if err := cmp.Or(a.checkOperands(), a.checkOptions()); err != nil {
		return err
	}
	dims := a.scoreDims()
	batch, heads := dims[0], dims[1]
	if a.Kept != nil {
		if err := a.Kept.setDims(dims); err != nil {
			return err
		}
	}
	return cmp.Or(
		a.O.setDims([]index.Dim{batch, heads, dims[2], a.V.shape()[3]}), fit([]index.Dim{batch, heads, dims[2],
			index.One}, a.Stats, a.Max,
			a.SumExp),
		fit([]index.Dim{batch}, a.LengthsQ, a.LengthsKV), fit([]index.Dim{batch.Plus(1)}, a.CumulativeQ,
			a.CumulativeKV),
		fit(index.Dims(1, 1, 1, 1), a.Scale, a.Seed, a.Offset, a.DropoutScale, a.AmaxS, a.AmaxO),
		serve(dims, a.Bias, a.DropoutMask), fit([]index.Dim{index.One, heads, index.One, index.One}, a.Sink),
		serve([]index.Dim{batch, heads, index.One, index.One}, a.DescaleQ, a.DescaleK, a.DescaleV, a.DescaleS, a.ScaleS,
			a.ScaleO),
		serve([]index.Dim{batch, heads, dims[2].CeilDiv(maskBlock), dims[3].CeilDiv(8 * maskBlock)}, a.BlockMask),
	)
}

func (b *AttentionBackwardOp) infer() error {
	if err := b.Forward().infer(); err != nil {
		return err
	}
	if b.DBias != nil {
		if b.Bias == nil {
			return fmt.Errorf("%w: dbias needs an attn_mask", ErrInvalid)
		}
		if err := b.DBias.setDims(b.Bias.shape()); err != nil {
			return err
		}
	}
	if b.DSink != nil && b.Sink == nil {
		return fmt.Errorf("%w: dsink_token needs a sink_token", ErrInvalid)
	}
	return cmp.Or(fit([]index.Dim{index.One, b.Q.shape()[1], index.One, index.One}, b.DSink), b.DO.setDims(b.O.shape()),
		b.DQ.setDims(b.Q.shape()),
		b.DK.setDims(b.K.shape()), b.DV.setDims(b.V.shape()), fit(index.Dims(1), b.DropoutScaleInv))
}
