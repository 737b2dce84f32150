package optimize

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/x448/float16"
	"golang.org/x/sync/errgroup"

	"hipdnn/internal/mapped"
	"hipdnn/internal/num"
	"hipdnn/tensor"
)

// weights are elements of an array, each times an optional factor.
type weights struct {
	source        *tensor.Array
	name          string
	start         int
	dims, strides []int
	factors       []float64
	steps         []int // through the factors
}

func (w weights) transposed(order []int) weights {
	if w.dims, w.strides = num.Pick(w.dims, order), num.Pick(w.strides, order); w.factors != nil {
		w.steps = num.Pick(w.steps, order)
	}
	return w
}

// Pool keeps the weights that were prepared for a model, so that its graphs share them. It may be used from several goroutines.
type Pool struct {
	mu     sync.Mutex
	arrays map[[sha256.Size]byte]*tensor.Array
	held   []*tensor.Array // the sources, whose addresses are in the keys
}

// join returns weights in row-major order and in one type, joined along their first axis.
func (p *Pool) join(t tensor.Type, parts []weights) (*tensor.Array, error) {
	first, dims, recipe := parts[0], slices.Clone(parts[0].dims), sha256.New()
	dims[0] = 0
	for _, w := range parts {
		dims[0] += w.dims[0]
		fmt.Fprintln(recipe, t, &w.source.Data[0], w.source.Type, w.start, w.dims, w.strides, w.factors, w.steps)
	}
	packed := func(axis int) bool { return dims[axis] == 1 || first.strides[axis] == num.Product(dims[axis+1:]) }
	if len(parts) == 1 && first.factors == nil && first.source.Type == t && !slices.ContainsFunc(num.Range(0, len(dims)), func(axis int) bool { return !packed(axis) }) {
		return &tensor.Array{Type: t, Dims: dims, Data: first.source.Data[first.start*t.Size():][:num.Product(dims)*t.Size()]}, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	key := [sha256.Size]byte(recipe.Sum(nil))
	if p.arrays[key] != nil {
		return p.arrays[key], nil
	} else if p.arrays == nil {
		p.arrays = map[[sha256.Size]byte]*tensor.Array{}
	}
	defer mapped.Done(first.source.Data)
	a, at := tensor.NewArray(t, dims...), 0
	for _, w := range parts {
		if err := w.write(a, at); err != nil {
			return a, err
		}
		at, p.held = at+num.Product(w.dims), append(p.held, w.source)
	}
	p.arrays[key] = a
	return a, nil
}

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

// write puts the weights into an array from an element on. It works on all cores, in blocks that stay in the cache.
func (w *weights) write(a *tensor.Array, at int) error {
	const side = 64
	columns, scaled := offsets(w.dims[1:], w.strides[1:]), []int(nil)
	if w.factors != nil {
		scaled = offsets(w.dims[1:], w.steps[1:])
	}
	_, largest := a.Type.Limits()
	var all errgroup.Group
	all.SetLimit(runtime.GOMAXPROCS(0))
	for top := 0; top < w.dims[0]; top += side {
		all.Go(func() error {
			for left := 0; left < len(columns); left += side {
				for row := top; row < min(top+side, w.dims[0]); row++ {
					for column := left; column < min(left+side, len(columns)); column++ {
						x := element(w.source, w.start+row*w.strides[0]+columns[column])
						if scaled != nil {
							x = float32(float64(x) * w.factors[row*w.steps[0]+scaled[column]])
						}
						if size := math.Abs(float64(x)); size > largest && !math.IsInf(size, 0) {
							return fmt.Errorf("the weights %q hold %v, which is beyond the range of %v; choose another precision", w.name, x, a.Type)
						}
						setElement(a, at+row*len(columns)+column, x)
					}
				}
			}
			return nil
		})
	}
	return all.Wait()
}

// element and setElement are quicker than an array's own methods.
func element(a *tensor.Array, i int) float32 {
	if a.Type == tensor.F32 {
		return math.Float32frombits(binary.LittleEndian.Uint32(a.Data[4*i:]))
	}
	return float32(a.At(i))
}

func setElement(a *tensor.Array, i int, x float32) {
	switch bits := math.Float32bits(x); {
	case a.Type == tensor.F32:
		binary.LittleEndian.PutUint32(a.Data[4*i:], bits)
	case a.Type == tensor.F16:
		binary.LittleEndian.PutUint16(a.Data[2*i:], float16.Fromfloat32(x).Bits())
	case !math.IsNaN(float64(x)): // to the nearest even bfloat16
		binary.LittleEndian.PutUint16(a.Data[2*i:], uint16((bits+0x7fff+bits>>16&1)>>16))
	default:
		a.Set(i, math.NaN())
	}
}
