package ops

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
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
func held(x, pages *Tensor, batch int) int {
	if pages == nil {
		return x.Dims[2]
	}
	return pages.Elements() / batch * x.Dims[2]
}

// ScoreDims returns B, H, Sq and Skv of an operation whose inputs are valid.
func (a *AttentionOp) ScoreDims() []int {
	keys := min(held(a.K, a.PagesK, a.Q.Dims[0]), held(a.V, a.PagesV, a.Q.Dims[0]))
	if a.MaxLengthKV != nil && *a.MaxLengthKV > 0 && (a.PagesK != nil || a.PagesV != nil) {
		keys = min(keys, int(*a.MaxLengthKV))
	}
	return append(slices.Clone(a.Q.Dims[:3]), keys)
}

func (a *AttentionOp) checkOperands() error {
	q := a.Q.Dims
	if len(q) != 4 || len(a.K.Dims) != 4 || len(a.V.Dims) != 4 {
		return fmt.Errorf("%w: q, k and v need the dims batch, heads, length and head size", ErrShape)
	}
	if a.K.Dims[3] != q[3] {
		return fmt.Errorf("%w: the head sizes of q and k, %d and %d, must be equal", ErrShape, q[3], a.K.Dims[3])
	}
	for i, x := range []*Tensor{a.K, a.V} {
		switch pages := [...]*Tensor{a.PagesK, a.PagesV}[i]; {
		case q[1]%x.Dims[1] != 0:
			return fmt.Errorf("%w: the %d heads of %v must divide the %d of q", ErrShape, x.Dims[1], x, q[1])
		case pages == nil && x.Dims[0] != q[0]:
			return fmt.Errorf("%w: %v must have the batch of q, %d, or a page table", ErrShape, x, q[0])
		case pages != nil && (pages.Dims[0] != q[0] || x.Ragged != nil):
			return fmt.Errorf(
				"%w: the page table %v needs a row for each of the %d batches, and pages that are not ragged",
				ErrShape, pages, q[0])
		case pages != nil && exceeds(maxIndexed, pages.Elements()/q[0], x.Dims[2]),
			max(x.Dims[0], x.Dims[2], q[2]) > maxIndexed:
			return fmt.Errorf("%w: a length, and the number of pages, may be at most 2^30", ErrUnsupported)
		}
	}
	if a.PagesK == nil && a.PagesV == nil && a.K.Dims[2] != a.V.Dims[2] {
		return fmt.Errorf("%w: there are %d keys but %d values", ErrShape, a.K.Dims[2], a.V.Dims[2])
	}
	return checkWork(append(a.ScoreDims(), max(q[3], a.V.Dims[3]))...)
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
func serve(dims []int, tensors ...*Tensor) error {
	for _, t := range tensors {
		if t == nil {
			continue
		}
		own := slices.Clone(dims)
		if len(t.Dims) >= 3 && dims[1]%t.Dims[len(t.Dims)-3] == 0 {
			own[1] = t.Dims[len(t.Dims)-3]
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
	dims := a.ScoreDims()
	batch, heads := dims[0], dims[1]
	if a.Kept != nil {
		if err := a.Kept.setDims(dims); err != nil {
			return err
		}
	}
	return cmp.Or(
		a.O.setDims([]int{batch, heads, dims[2], a.V.Dims[3]}), fit([]int{batch, heads, dims[2], 1}, a.Stats, a.Max,
			a.SumExp),
		fit([]int{batch}, a.LengthsQ, a.LengthsKV), fit([]int{batch + 1}, a.CumulativeQ, a.CumulativeKV),
		fit([]int{1, 1, 1, 1}, a.Scale, a.Seed, a.Offset, a.DropoutScale, a.AmaxS, a.AmaxO),
		serve(dims, a.Bias, a.DropoutMask), fit([]int{1, heads, 1, 1}, a.Sink),
		serve([]int{batch, heads, 1, 1}, a.DescaleQ, a.DescaleK, a.DescaleV, a.DescaleS, a.ScaleS, a.ScaleO),
		serve([]int{batch, heads, num.CeilDiv(dims[2], maskBlock), num.CeilDiv(dims[3], 8*maskBlock)}, a.BlockMask),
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
		if err := b.DBias.setDims(b.Bias.Dims); err != nil {
			return err
		}
	}
	if b.DSink != nil && b.Sink == nil {
		return fmt.Errorf("%w: dsink_token needs a sink_token", ErrInvalid)
	}
	return cmp.Or(fit([]int{1, b.Q.Dims[1], 1, 1}, b.DSink), b.DO.setDims(b.O.Dims), b.DQ.setDims(b.Q.Dims),
		b.DK.setDims(b.K.Dims), b.DV.setDims(b.V.Dims), fit([]int{1}, b.DropoutScaleInv))
}
