package layout

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/tensor/index"
)

func number(e index.Expr) int {
	k, _ := e.Range()
	return k
}

// brute applies the definition.
func brute(l Layout, reg, thread int) (c Coord) {
	bits := reg%(1<<len(l.Reg)) | thread<<len(l.Reg)
	for bit, basis := range slices.Concat(l.Reg, l.Lane, l.Wave) {
		if bits>>bit&1 == 1 {
			c = Coord{c[0] ^ basis[0], c[1] ^ basis[1]}
		}
	}
	return Coord{c[0] + reg>>len(l.Reg)*l.Step[0], c[1] + reg>>len(l.Reg)*l.Step[1]}
}

func TestAtIsTheLinearMap(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	bases := func(n int) (out []Coord) {
		for range n {
			out = append(out, []Coord{{1 << r.IntN(4), 0}, {0, 1 << r.IntN(4)}, {r.IntN(16), r.IntN(16)}}[r.IntN(3)])
		}
		return out
	}
	for range 200 {
		l := Layout{Reg: bases(2), Lane: bases(3), Wave: bases(1), Repeat: 3, Step: Coord{0, 16}}
		reg, thread := index.Var("reg", l.Regs()), index.Var("thread", 16)
		p := l.At(reg, thread)
		for n := range l.Regs() * 16 {
			values := map[index.Expr]int{reg: n / 16, thread: n % 16}
			value := func(v index.Expr) int { return values[v] }
			require.Equal(t, brute(l, n/16, n%16), Coord{p[0].Eval(value), p[1].Eval(value)}, "%v", l)
		}
	}
}

func TestBlockedCoversATileOnce(t *testing.T) {
	for _, shape := range []Coord{{64, 32}, {4, 8}} {
		l, seen := Blocked(shape, Coord{2, 4}, 1, 8, 2), map[Coord]int{}
		for n := range l.Regs() * 16 {
			if number(l.Replica(index.Const(n%16))) == 0 {
				seen[brute(l, n/16, n%16)]++
			}
		}
		assert.Equal(t, shape, l.Shape())
		assert.Len(t, seen, shape[0]*shape[1])
		assert.Equal(t, 1, slices.Max(slices.Collect(maps.Values(seen))))
	}
}

func TestFindFollowsARenumbering(t *testing.T) {
	l := Blocked(Coord{64, 32}, Coord{2, 4}, 1, 8, 2)
	turned, run := l.Along(0)
	assert.Equal(t, 2, run)
	rows := l.Collapse(1)
	for reg := range l.Regs() {
		assert.Equal(t, brute(turned, reg, 5), brute(l, number(l.Find(turned, index.Const(reg))), 5))
		assert.Equal(t, brute(l, reg, 13)[0], brute(rows, number(rows.Find(l, index.Const(reg))), 13)[0])
	}
}

func TestSwizzleRemovesConflicts(t *testing.T) {
	// Each of 16 lanes reads 8 bytes of its own 128-byte row.
	shape, banks := Coord{16, 64}, Banks{Count: 32}
	column := Access{Lane: Run(0, 1, 16), Width: 4}
	worstBank := func(s Shared) int {
		hits := make([]int, 32)
		for lane := range 16 {
			hits[number(s.Offset(Point{index.Const(lane), index.Const(0)}))*2/4%32]++
		}
		return slices.Max(hits)
	}
	for phases, want := range map[int]int{1: 16, 4: 4, 16: 1} {
		s := Shared{Shape: shape, Fast: 1, Vec: 4, PerPhase: 1, MaxPhase: phases}
		assert.Equal(t, []int{want, want}, []int{worstBank(s), s.Conflicts(column, 2, banks)})
	}

	best, places := Swizzle(shape, 1, 2, banks, column), map[int]bool{}
	assert.Equal(t, 1, worstBank(best))
	for n := range 16 * 64 {
		places[number(best.Offset(Point{index.Const(n / 64), index.Const(n % 64)}))] = true
	}
	assert.Len(t, places, 16*64)
	assert.Less(t, slices.Max(slices.Collect(maps.Keys(places))), 16*64)
}
