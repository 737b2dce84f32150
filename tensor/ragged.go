package tensor

import "slices"

// In a ragged tensor, each batch, along axis 0, has its own number of rows, along axis 2, and its own place in the buffer.

// RowCapacity returns how many rows the buffer of a ragged tensor holds, or 0 if rows would interleave.
func (d *Desc) RowCapacity() int {
	row := Desc{Type: d.Type, Dims: slices.Clone(d.Dims), Strides: d.Strides}
	row.Dims[0], row.Dims[2] = 1, 1
	if pitch := d.Strides[2] * d.Type.Size(); pitch >= row.Bytes() && d.Strides[2] <= 1<<40 {
		return (d.Bytes()-row.Bytes())/pitch + 1
	}
	return 0
}

// Ragged is a tensor whose batch b starts at element Offsets[b]*Multiplier, rounded down to a whole row and kept inside the buffer.
// Without Offsets it is an ordinary tensor.
type Ragged struct {
	*Desc
	Offsets    *Array
	Multiplier int
}

// Rows returns where a batch's rows start, and how many it has.
func (r Ragged) Rows(batch int) (first, count int) {
	row := func(batch int) int {
		return min(int(max(0, min(r.Offsets.At(batch), 1<<31-2)))*max(r.Multiplier, 1)/r.Strides[2], r.RowCapacity())
	}
	return row(batch), max(0, min(row(batch+1)-row(batch), r.Dims[2]))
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
