package tensor

import (
	"runtime"
	"slices"
	"strings"
	"sync"

	"hipdnn/internal/base/num"
	"hipdnn/tensor/dim"
)

// Desc says how a tensor lies in a buffer. Elements narrower than a byte are packed, lowest bits first.
type Desc struct {
	UID       int64
	Name      string
	Type      Type
	Dims      []int // in logical order, such as N, C, H, W
	Strides   []int // in elements
	Alignment int   // of the buffer, in bytes
}

// Elements returns the number of elements.
func (d *Desc) Elements() int { return dim.Product(d.Dims...) }

// Bytes returns the size of the least buffer that holds the tensor, gaps included. No dim may be symbolic.
func (d *Desc) Bytes() int {
	last := 0
	for axis, n := range d.Dims {
		if n == 0 {
			return 0
		}
		last += (n - 1) * d.Strides[axis]
	}
	return num.CeilDiv((last+1)*d.Type.Bits(), 8)
}

// DenseBytes returns the size that the buffer would have without gaps or shared addresses.
func (d *Desc) DenseBytes() int { return num.CeilDiv(d.Elements()*d.Type.Bits(), 8) }

// Scatter copies row-major data to its strided places in buffer. It leaves gaps alone.
func (d *Desc) Scatter(buffer, rowMajor []byte) {
	bits := d.Type.Bits()
	d.runs(func(at, from, n int) {
		if bits >= 8 {
			copy(buffer[at:at+n], rowMajor[from:])
			return
		}
		for i := range n * bits {
			to := at*bits + i
			buffer[to/8] = buffer[to/8]&^(1<<(to%8)) | rowMajor[from+i/bits]>>(i%bits)&1<<(to%8)
		}
	})
}

// Gather returns the elements of a strided buffer in row-major order.
func (d *Desc) Gather(buffer []byte) *Array {
	a, bits := NewArray(d.Type, d.Dims...), d.Type.Bits()
	d.runs(func(at, to, n int) {
		if bits >= 8 {
			copy(a.Data[to:to+n], buffer[at:])
			return
		}
		for i := range n {
			first := (at + i) * bits
			window := int(buffer[first/8]) | int(buffer[(first+bits-1)/8])<<8
			a.Data[to+i] = byte(window >> (first % 8) & (1<<bits - 1))
			if d.Type == I4 {
				a.Set(to+i, a.At(to+i)) // extends the sign
			}
		}
	})
	return a
}

// runs visits each stretch of bytes that is contiguous both in the buffer and in row-major order.
// It counts a packed element as a byte. If the stretches are many and lie apart, it does so on all cores.
func (d *Desc) runs(visit func(strided, rowMajor, bytes int)) {
	const many = 1 << 18
	if slices.Contains(d.Dims, 0) {
		return
	}
	size, outer, run := d.Type.Size(), len(d.Dims), 1
	for outer > 0 && (d.Strides[outer-1] == run || d.Dims[outer-1] == 1) {
		outer--
		run *= d.Dims[outer]
	}
	var walk func(axis, at, next int)
	walk = func(axis, at, next int) {
		if axis == outer {
			visit(at*size, next*run*size, run*size)
			return
		}
		for i := range d.Dims[axis] {
			walk(axis+1, at+i*d.Strides[axis], next*d.Dims[axis]+i)
		}
	}
	if num.Product(d.Dims[:outer]) < many || d.Type.Bits() < 8 || !d.nested() {
		walk(0, 0, 0)
		return
	}
	var all sync.WaitGroup
	first, cores := slices.IndexFunc(d.Dims, func(n int) bool { return n > 1 }), runtime.GOMAXPROCS(0)
	for core := range cores {
		all.Go(func() {
			for i := d.Dims[first] * core / cores; i < d.Dims[first]*(core+1)/cores; i++ {
				walk(first+1, i*d.Strides[first], i)
			}
		})
	}
	all.Wait()
}

// nested reports whether each axis steps over all the faster ones, so that no two elements share an address.
func (d *Desc) nested() bool {
	for axis, stride := range d.Strides {
		reach := 0
		for other, step := range d.Strides {
			if other != axis && step <= stride {
				reach += (d.Dims[other] - 1) * step
			}
		}
		if d.Dims[axis] > 1 && stride <= reach {
			return false
		}
	}
	return true
}

// Overlaps reports whether two elements share an address. Strides that interleave are tried element by element, and
// count as overlapping if there are too many to try. No dim may be symbolic.
func (d *Desc) Overlaps() bool {
	const mostTried = 1 << 24
	if slices.Contains(d.Dims, 0) || d.nested() {
		return false
	}
	reach := 0
	for axis, n := range d.Dims {
		reach += (n - 1) * d.Strides[axis]
	}
	if reach > mostTried || d.Elements() > reach+1 {
		return true
	}
	return d.meetsItself(make([]bool, reach+1), 0, 0)
}

// meetsItself marks the addresses that the axes from one on reach from a start, until one is marked already.
func (d *Desc) meetsItself(seen []bool, axis, start int) bool {
	if axis == len(d.Dims) {
		before := seen[start]
		seen[start] = true
		return before
	}
	for i := range d.Dims[axis] {
		if d.meetsItself(seen, axis+1, start+i*d.Strides[axis]) {
			return true
		}
	}
	return false
}

// Packed returns strides without gaps. The order lists the axes from slowest to fastest; with none
// given, it is row-major.
func Packed(dims []int, order ...int) []int {
	if len(order) == 0 {
		order = num.Range(0, len(dims))
	}
	strides, step := make([]int, len(dims)), 1
	for _, axis := range slices.Backward(order) {
		strides[axis] = step
		step = dim.Product(step, dims[axis])
	}
	return strides
}

// Order lists the axes from slowest to fastest. An axis of stride 0 counts as slowest.
func Order(strides []int) []int {
	order := num.Range(0, len(strides))
	slices.SortStableFunc(order, func(a, b int) int {
		return num.CompareStrides(dim.Typical(strides[b]), dim.Typical(strides[a]))
	})
	return order
}

// Shape formats a type and dims as in f16[128,64].
func Shape(t Type, dims []int) string {
	parts := make([]string, len(dims))
	for i, n := range dims {
		parts[i] = dim.String(n)
	}
	return t.String() + "[" + strings.Join(parts, ",") + "]"
}

// TMADescriptor describes a tensor of 16-bit elements to Hopper's TMA, which copies one box of it at a time. Axes go
// from fastest to slowest. In shared memory a box is swizzled over lines as long as its first axis.
type TMADescriptor struct {
	Dims, Strides, Box []int // strides are in bytes
	// With these, for each axis between the first and the last, the map is for the im2col mode. It then copies Box[0]
	// channels of Box[1] pixels, which lie Steps apart, from Lower up to Upper beyond the end of the axis.
	Lower, Upper, Steps []int
}

// IsRowMajor reports whether the tensor's buffer holds the same bytes as its array.
func (d *Desc) IsRowMajor() bool {
	for axis, stride := range Packed(d.Dims) {
		if d.Dims[axis] > 1 && d.Strides[axis] != stride {
			return false
		}
	}
	return d.Type.Bits() >= 8
}
