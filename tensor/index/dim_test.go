package index

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var (
	batch = Symbol("batch", 1, 64, 8)
	seq   = Symbol("seq", 1, 512, 128)
	past  = Symbol("past", 0, 4096, 512)
)

func TestDigitsCancelAndRejoin(t *testing.T) {
	for _, dims := range [][]Dim{
		{batch, seq, Const(768)}, {batch, Const(12), seq, Const(64)}, {batch, past.Add(seq), seq},
		{batch, seq.CeilDiv(2), past.Plus(1), Const(3)}, {Const(4), seq, seq},
	} {
		var coords []Expr
		for axis, d := range dims {
			coords = append(coords, Var(string(rune('a'+axis)), d))
		}
		assert.Equal(t, coords, Unflatten(Flatten(coords, dims), dims), "%v", dims)
		assert.Empty(t, Below(Flatten(coords, dims), Product(dims)), "%v", dims)
		flat := Var("flat", Product(dims))
		assert.Equal(t, flat.String(), Dot(Unflatten(flat, dims), Packed(dims)).String(), "%v", dims)
	}
}

func TestABoundOnOneSymbolSaysNothingOfAnother(t *testing.T) {
	other := Symbol("other", 1, 512, 128)
	assert.NotEqual(t, seq, other)
	assert.NotEmpty(t, Below(Var("i", seq), other))
	assert.NotEmpty(t, Below(Var("i", 2), seq))
	assert.Empty(t, Below(Var("i", seq), past.Add(seq)))
	assert.Empty(t, Below(Var("i", seq.Div(2)).Mul(2).Plus(1), seq))
}

func TestStridedLayersGiveOneForm(t *testing.T) {
	side := Symbol("side", 64, 1024, 224)
	halved := func(d Dim) Dim { return d.Plus(-1).Div(2).Plus(1) }
	assert.Equal(t, "(side + 7) / 8", halved(halved(halved(side))).String())
}

func TestATilesImageNumberStaysNearTheBatch(t *testing.T) {
	rows := batch.Times(seq).Times(seq)
	row := Var("tile", rows.CeilDiv(128)).Mul(128).Add(Var("row", 128))
	assert.Less(t, Unflatten(row, []Dim{batch, seq, seq})[0].Most(), 256)
}

// valued is an expression, with the value that it must have at one choice of sizes and variables.
type valued struct {
	Expr
	value int
}

func TestSymbolicAlgebraAgreesWithIntegers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes, variables := map[Dim]Dim{}, map[string]int{}
		dims := []valued{{Const(4), 4}, {Const(3), 3}}
		for _, name := range []string{"m", "n"} {
			s, value := Symbol(name, 1, 9, 4), rapid.IntRange(1, 9).Draw(t, name)
			sizes[s], dims = Const(value), append(dims, valued{s, value})
		}
		pick := func(from []valued) valued { return rapid.SampledFrom(from).Draw(t, "operand") }
		for range 3 {
			a, b := pick(dims), pick(dims)
			dims = append(dims, pick([]valued{
				{a.Add(b.Expr), a.value + b.value}, {a.Times(b.Expr), a.value * b.value},
				{a.CeilDiv(2), (a.value + 1) / 2}, {a.Min(b.Expr), min(a.value, b.value)},
			}))
		}
		all := append([]valued{{Const(-2), -2}}, dims...)
		for _, name := range []string{"i", "j", "k"} {
			extent := pick(dims)
			variables[name] = rapid.IntRange(0, extent.value-1).Draw(t, name)
			all = append(all, valued{Var(name, extent.Expr), variables[name]})
		}
		eval := func(e Expr) int { return e.Resize(sizes).Eval(func(v Expr) int { return variables[v.Name()] }) }
		for range 8 {
			a, b, d := pick(all), pick(all), pick(dims)
			remainder := (a.value%d.value + d.value) % d.value
			e := pick([]valued{
				{a.Add(b.Expr), a.value + b.value}, {a.Sub(b.Expr), a.value - b.value},
				{a.Times(d.Expr).Add(b.Expr), a.value*d.value + b.value}, {a.Rem(d.Expr), remainder},
				{a.Over(d.Expr), (a.value - remainder) / d.value}, {a.Max(b.Expr), max(a.value, b.value)},
			})
			if e.Most()-e.Least() > 1<<30 {
				return
			}
			require.Equal(t, e.value, eval(e.Expr), "%v", e.Expr)
			require.True(t, e.Least() <= e.value && e.value <= e.Most(), "%v is outside its range", e.Expr)
			holds := true
			for _, bound := range Below(e.Expr, d.Expr) {
				holds = holds && eval(bound.Expr) >= 0 && eval(bound.Expr) < eval(bound.Size)
			}
			require.Equal(t, e.value >= 0 && e.value < d.value, holds, "%v < %v", e.Expr, d.Expr)
			all = append(all, e)
		}
	})
}
