package optimize

import (
	"encoding/binary"
	"fmt"
	"math"
	"runtime"

	"github.com/x448/float16"
	"golang.org/x/sync/errgroup"

	"hipdnn/tensor"
)

// offsets returns the position, under some strides, of each coordinate within dims.
func offsets(dims, strides []int) []int {
	all := []int{0}
	for axis, length := range dims {
		outer := all
		all = make([]int, 0, len(outer)*length)
		for _, base := range outer {
			for i := range length {
				all = append(all, base+i*strides[axis])
			}
		}
	}
	return all
}

const blockSide = 64

// write puts the weights into an array from an element on. It works on all cores, in blocks that stay in the cache.
func (w *weights) write(a *tensor.Array, at int) error {
	columns, scaled := offsets(w.dims[1:], w.strides[1:]), []int(nil)
	if w.factors != nil {
		scaled = offsets(w.dims[1:], w.steps[1:])
	}
	_, largest := a.Type.Limits()
	var all errgroup.Group
	all.SetLimit(runtime.GOMAXPROCS(0))
	for top := 0; top < w.dims[0]; top += blockSide {
		all.Go(func() error {
			block := make([][blockSide]float32, min(blockSide, w.dims[0]-top))
			for left := 0; left < len(columns); left += blockSide {
				width := min(blockSide, len(columns)-left)
				w.read(block, top, columns[left:][:width])
				for i := range block {
					row := block[i][:width]
					for j := 0; scaled != nil && j < width; j++ {
						row[j] = float32(float64(row[j]) * w.factors[(top+i)*w.steps[0]+scaled[left+j]])
					}
					for _, x := range row {
						if size := math.Float32frombits(math.Float32bits(x) &^ (1 << 31)); size > float32(largest) &&
							size <= math.MaxFloat32 {
							return fmt.Errorf(
								"the weights %q hold %v, which is beyond the range of %v; choose another precision",
								w.name, x, a.Type)
						}
					}
					encode(a.Data[(at+(top+i)*len(columns)+left)*a.Type.Size():], a.Type, row)
				}
			}
			return nil
		})
	}
	return all.Wait()
}

// read fills a block with some columns of the rows from top on, in the order of the source.
func (w *weights) read(block [][blockSide]float32, top int, columns []int) {
	data, start, stride := w.source.Data, w.start+top*w.strides[0], w.strides[0]
	switch {
	case w.source.Type != tensor.F32:
		for i := range block {
			for j, column := range columns {
				block[i][j] = float32(w.source.At(start + i*stride + column))
			}
		}
	case stride == 1:
		for j, column := range columns {
			from := data[4*(start+column):]
			for i := range block {
				block[i][j] = math.Float32frombits(binary.LittleEndian.Uint32(from[4*i : 4*i+4]))
			}
		}
	default:
		for i := range block {
			for j, column := range columns {
				from := 4 * (start + i*stride + column)
				block[i][j] = math.Float32frombits(binary.LittleEndian.Uint32(data[from : from+4]))
			}
		}
	}
}

// encode rounds floats to the nearest even value of a type that they fit. It is quicker than an array's own method.
func encode(to []byte, t tensor.Type, row []float32) {
	const rebias, leastNormal, infinity = (127 - 15) << 23, (127 - 14) << 23, 0xff << 23
	for i, x := range row {
		bits := math.Float32bits(x)
		switch size := bits &^ (1 << 31); {
		case t == tensor.F16 && size >= leastNormal && size < infinity:
			binary.LittleEndian.PutUint16(to[2*i:2*i+2], uint16(bits>>16&0x8000|(size-rebias+0xfff+size>>13&1)>>13))
		case t == tensor.F16:
			binary.LittleEndian.PutUint16(to[2*i:], float16.Fromfloat32(x).Bits())
		case t == tensor.F32:
			binary.LittleEndian.PutUint32(to[4*i:4*i+4], bits)
		case size <= infinity:
			binary.LittleEndian.PutUint16(to[2*i:2*i+2], uint16((bits+0x7fff+bits>>16&1)>>16))
		default:
			binary.LittleEndian.PutUint16(to[2*i:], 0x7fc0) // NaN
		}
	}
}
