package tensor

import (
	"fmt"
	"math"
	"slices"
)

// In a ragged tensor each batch, along axis 0, has its own number of rows, along axis 2, and its own place in the
// buffer. The stride of axis 0 is not used.

// Row returns the bytes that one row of a ragged tensor spans, with all its heads, and the bytes from it to the next.
func (d *Desc) Row() (span, pitch int) {
	row := Desc{Type: d.Type, Dims: slices.Clone(d.Dims), Strides: d.Strides}
	row.Dims[0], row.Dims[2] = 1, 1
	return row.Bytes(), d.Strides[2] * d.Type.Size()
}

// RowsIn returns how many rows of a ragged tensor fit in a buffer.
func (d *Desc) RowsIn(bytes int) int {
	span, pitch := d.Row()
	if bytes < span {
		return 0
	}
	return min((bytes-span)/pitch+1, d.MostRows())
}

// BytesOfRows returns the size of the least buffer that holds some rows of a ragged tensor.
func (d *Desc) BytesOfRows(rows int) int {
	if rows == 0 {
		return 0
	}
	span, pitch := d.Row()
	return (rows-1)*pitch + span
}

// MostRows returns how far into a buffer the rows of a ragged tensor can lie.
func (d *Desc) MostRows() int {
	const rows, elements = 1 << 30, 1 << 40
	return min(rows, elements/d.Strides[2])
}

// PackedRows returns how many rows a ragged tensor has at most if its batches follow one another. With the heads
// outermost, that is only as many as lie between two heads.
func (d *Desc) PackedRows() int {
	rows := min(d.Dims[0]*d.Dims[2], d.MostRows())
	for axis, stride := range d.Strides {
		if axis != 0 && axis != 2 && d.Dims[axis] > 1 && stride >= d.Strides[2] {
			rows = min(rows, stride/d.Strides[2])
		}
	}
	return rows
}

// Ragged is a tensor whose batch b starts at element Offsets[b]*Multiplier, rounded down to a whole row.
// Without Offsets it is an ordinary tensor.
type Ragged struct {
	*Desc
	Offsets    *Array
	Multiplier int
	// A batch has as many rows as the greatest of the Lengths gives it; see [Length]. With none, it has those that lie
	// before the next offset.
	Lengths []*Array
	// Confined says that the buffer has the size that the dims give, and that there are no rows beyond it.
	Confined bool
}

// Length returns a batch's length, up to a limit. The list has an entry for each batch, or with one more, their running
// sums.
func Length(entry func(i int) float64, entries, batch, batches, limit int) int {
	within := func(i int) int { return int(max(0, min(entry(i), math.MaxInt32))) }
	if entries == batches {
		return min(within(batch), limit)
	}
	return max(0, min(within(batch+1)-within(batch), limit))
}

// Rows returns where a batch's rows start, and how many it has.
func (r Ragged) Rows(batch int) (first, count int) {
	capacity := r.MostRows()
	if r.Confined {
		capacity = r.RowsIn(r.Desc.Bytes())
	}
	row := func(batch int) int {
		offset := int(max(0, min(r.Offsets.At(batch), math.MaxInt32-1)))
		return min(offset*max(r.Multiplier, 1)/r.Strides[2], capacity)
	}
	first = row(batch)
	if len(r.Lengths) == 0 {
		count = row(batch+1) - first
	}
	for _, lengths := range r.Lengths {
		count = max(count, Length(lengths.At, lengths.Len(), batch, r.Dims[0], r.Dims[2]))
	}
	return first, max(0, min(count, r.Dims[2], capacity-first))
}

// Bytes returns the size of the least buffer that holds the tensor: for a ragged one, the rows that it has.
func (r Ragged) Bytes() int {
	if r.Offsets == nil || r.Confined {
		return r.Desc.Bytes()
	}
	rows := 0
	for batch := range r.Dims[0] {
		if first, count := r.Rows(batch); count > 0 {
			rows = max(rows, first+count)
		}
	}
	return r.BytesOfRows(rows)
}

// Check returns an error if the offsets lie so far apart that they must be wrong, before a buffer is made for them.
func (r Ragged) Check() error {
	const mostSpare = 1 << 30
	if r.Offsets != nil && r.Bytes() > max(r.Desc.Bytes(), r.BytesOfRows(r.PackedRows()))+mostSpare {
		return fmt.Errorf("its offsets reach %d bytes into the buffer, but its dims span only %d",
			r.Bytes(), r.Desc.Bytes())
	}
	return nil
}

// blocks visits the rows of each batch and head, with their places in the buffer and in row-major order, in bytes.
func (r Ragged) blocks(visit func(block *Desc, strided, rowMajor int)) {
	size, steps := r.Type.Size(), Packed(r.Dims)
	for batch := range r.Dims[0] {
		first, count := r.Rows(batch)
		for head := 0; count > 0 && head < r.Dims[1]; head++ {
			block := &Desc{Type: r.Type, Dims: append([]int{count}, r.Dims[3:]...), Strides: r.Strides[2:]}
			visit(block, (first*r.Strides[2]+head*r.Strides[1])*size, (batch*steps[0]+head*steps[1])*size)
		}
	}
}

// Scatter is [Desc.Scatter]. It leaves out the rows that a batch lacks.
func (r Ragged) Scatter(buffer, rowMajor []byte) {
	if r.Offsets == nil {
		r.Desc.Scatter(buffer, rowMajor)
		return
	}
	r.blocks(func(block *Desc, to, from int) { block.Scatter(buffer[to:], rowMajor[from:]) })
}

// Gather is [Desc.Gather]. The rows that a batch lacks are zero.
func (r Ragged) Gather(buffer []byte) *Array {
	if r.Offsets == nil {
		return r.Desc.Gather(buffer)
	}
	a := NewArray(r.Type, r.Dims...)
	r.blocks(func(block *Desc, from, to int) { copy(a.Data[to:], block.Gather(buffer[from:]).Data) })
	return a
}
