package runtime

// #include "driver.h"
import "C"

import (
	"fmt"
	"math"
	"sync"
	"unsafe"

	"hipdnn/tensor"
)

// Buffer is a range of device memory. It may come from [Device.Alloc] or from another library.
type Buffer struct {
	Address uintptr
	Bytes   int
}

// Unbounded stands for the size of a ragged tensor's buffer where that is not known. The offsets are then trusted.
// With its true size, rows that would lie beyond the buffer count as missing.
const Unbounded = math.MaxInt

// Scalar returns what stands in place of a buffer for a tensor that is passed by value. The zero Buffer stands for its
// default.
func Scalar(t tensor.Type, value float64) Buffer { return Buffer{uintptr(t.Carry(value)), -int(t)} }

// ScalarOf is [Scalar] for an array's one element, which keeps every digit of a 64-bit integer.
func ScalarOf(a *tensor.Array) Buffer {
	if a.Type.IsLong() {
		return Buffer{uintptr(a.Integer(0)), -int(a.Type)}
	}
	return Scalar(a.Type, a.At(0))
}

// Slice returns part of a buffer. A part that lies outside it is empty, and no function accepts that.
func (b Buffer) Slice(offset, bytes int) Buffer {
	if offset < 0 || bytes < 0 || bytes > b.Bytes-offset {
		return Buffer{}
	}
	return Buffer{b.Address + uintptr(offset), bytes}
}

// Memory is an allocation. After Close its Buffer is empty.
type Memory struct {
	Buffer
	device *Device
	once   sync.Once
}

// Alloc allocates device memory, aligned for any tensor, with undefined contents.
func (d *Device) Alloc(bytes int) (*Memory, error) {
	if bytes < 0 {
		return nil, fmt.Errorf("%w: cannot allocate %d bytes", ErrBuffer, bytes)
	}
	var address C.handle
	err := d.call(fmt.Sprintf("allocate %d bytes", bytes), func() *C.char {
		return C.drv_alloc(d.c, &address, C.size_t(max(bytes, 1)))
	})
	if err != nil {
		return nil, err
	}
	return &Memory{Buffer: Buffer{uintptr(address), bytes}, device: d}, nil
}

// Close frees the memory. Closing it again does nothing.
func (m *Memory) Close() (err error) {
	m.once.Do(func() {
		err = m.device.call("free memory", func() *C.char { return C.drv_release(m.device.c, C.handle(m.Address)) })
		m.Buffer = Buffer{}
	})
	return err
}

// transfer runs a drv_ function on the first bytes of a buffer.
func (d *Device) transfer(doing string, b Buffer, bytes int, f func() *C.char) error {
	if b.Address == 0 || bytes < 0 || bytes > b.Bytes {
		return fmt.Errorf("%s: %w: it holds %d bytes at %#x, but %d are needed",
			doing, ErrBuffer, b.Bytes, b.Address, bytes)
	}
	if bytes == 0 {
		return nil
	}
	return d.call(doing, f)
}

// Upload copies data to the start of a buffer, after the work on the default stream.
func (d *Device) Upload(to Buffer, data []byte) error {
	return d.transfer("upload", to, len(data), func() *C.char {
		return C.drv_upload(d.c, C.handle(to.Address), unsafe.Pointer(&data[0]), C.size_t(len(data)))
	})
}

// Download fills data from the start of a buffer, after the work on the default stream.
func (d *Device) Download(data []byte, from Buffer) error {
	return d.transfer("download", from, len(data), func() *C.char {
		return C.drv_download(d.c, unsafe.Pointer(&data[0]), C.handle(from.Address), C.size_t(len(data)))
	})
}

// Fill queues the setting of every byte of a buffer.
func (d *Device) Fill(s Stream, b Buffer, value byte) error {
	return d.transfer("fill", b, b.Bytes, func() *C.char {
		return C.drv_fill(d.c, C.handle(b.Address), C.uchar(value), C.size_t(b.Bytes), C.handle(s))
	})
}

// copyWithin queues, on the default stream, the filling of a buffer from the start of another.
func (d *Device) copyWithin(to, from Buffer) error {
	return d.transfer("copy", from, to.Bytes, func() *C.char {
		return C.drv_copy(d.c, C.handle(to.Address), C.handle(from.Address), C.size_t(to.Bytes))
	})
}
