package plan

import (
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// dynamic has a tensor of n by 4, a kernel with n / 4 blocks, and one with n of them.
func dynamic() *File {
	const n, zero, one, four, quarter, divider = 0, 1, 2, 3, 4, 5
	steps := []Step{{OpConst, 0, 0}, {OpConst, 1, 0}, {OpConst, 4, 0}, {OpDiv, n, four}, {OpDivider, n, n}}
	args := []Arg{{Offset: zero}, {Tensor: Size, Offset: n}, {Tensor: Divider, Offset: divider}}
	x := tensor.Desc{Name: "x", Type: tensor.F32, Dims: []int{n, four}, Strides: []int{four, one}, Alignment: 4}
	template := &Plan{
		Name: "g", Arch: "host", Code: []byte("code"), WorkspaceBytes: n, Tensors: []Tensor{{Desc: x}},
		Launches: []Launch{
			{Kernel: "wide", Blocks: quarter, Threads: 64, Args: args, BytesMoved: n, FLOPs: zero},
			{Kernel: "each", Blocks: n, Threads: 64, Args: args, BytesMoved: n, FLOPs: zero},
		},
	}
	return &File{Graph: []byte("{}"), Plans: []*Plan{FromTemplate(template, []dim.Range{{Name: "n", Max: 100}}, steps)}}
}

func TestVersion5StillOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/version5.plan")
	require.NoError(t, err)
	for _, file := range [][]byte{data, dynamic().Marshal()} {
		got, err := Unmarshal(file)
		require.NoError(t, err)
		assert.Equal(t, dynamic(), got)
	}
}

func TestAtKeepsTheLaunchesThatRun(t *testing.T) {
	p := dynamic().Plans[0]
	assert.Equal(t, "f32[n,4]", p.Shape(0))
	sized, err := p.At(3)
	require.NoError(t, err)
	require.NoError(t, sized.Check())
	assert.Equal(t, []int{3, 4}, sized.Tensors[0].Dims)
	require.Len(t, sized.Launches, 1)
	assert.Equal(t, "each", sized.Launches[0].Kernel)
	assert.Equal(t, Arg{Tensor: Size, Offset: 3}, sized.Launches[0].Args[1])
	_, err = p.At(101)
	assert.ErrorContains(t, err, "n is 101, outside its range of 0..100")
}

func TestFormulasThatLeadNowhereAreRefused(t *testing.T) {
	for name, spoil := range map[string]func(p *Plan){
		"a later value": func(p *Plan) { p.Steps[3].A = 5 },
		"an unknown op": func(p *Plan) { p.Steps[3].Op = OpDivider + 1 },
		"one too few":   func(p *Plan) { p.Formulas = p.Formulas[1:] },
		"no such value": func(p *Plan) { p.Formulas[0] = 6 },
		"no dims":       func(p *Plan) { p.Dims = nil },
		"not a name":    func(p *Plan) { p.Dims[0].Name = "n */" },
	} {
		f := dynamic()
		spoil(f.Plans[0])
		_, err := Unmarshal(f.Marshal())
		assert.ErrorIs(t, err, ErrFormat, name)
	}
}

func TestDividersDivideExactly(t *testing.T) {
	for _, d := range []int{1, 2, 3, 7, 641, 1 << 16, 1<<16 + 1, 1<<30 - 1, math.MaxInt32, 1 << 31, 1 << 40} {
		constants := OpDivider.Apply(d, d)
		shift, multiplier := constants>>32, constants&math.MaxUint32
		for _, n := range []int{0, 1, d - 1, d, 5*d - 1, 5 * d, math.MaxInt32/d*d - 1, math.MaxInt32} {
			if n >= 0 && n <= math.MaxInt32 {
				assert.Equal(t, n/d, (n*multiplier>>32+n)>>shift, "%d / %d", n, d)
			}
		}
	}
}
