package target

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir/index"
	"hipdnn/ir/layout"
)

func TestAtomsMatchAMDsTables(t *testing.T) {
	type instruction struct {
		Builtin  string
		Archs    []string
		M, N, K  int
		A, B, CD [][]layout.Coord
	}
	var tables struct{ Instructions []instruction }
	data, err := os.ReadFile("testdata/matrix-layouts.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &tables))

	expand := func(l layout.Layout, first int) [][]layout.Coord {
		lanes := make([][]layout.Coord, 1<<len(l.Lane))
		for lane := range lanes {
			for reg := range l.Regs() {
				p := l.At(index.Const(reg), index.Const(lane))
				lanes[lane] = append(lanes[lane], layout.Coord{p[first].Eval(nil), p[1-first].Eval(nil)})
			}
		}
		return lanes
	}
	for _, chip := range chips {
		for _, a := range chip.Atoms {
			if chip.Dialect != AMD {
				continue
			}
			// The tables lack these, which are laid out like the same chip's instruction for another type.
			name := regexp.MustCompile(`wmma_f32_16x16x16_..8_..8`).ReplaceAllString(a.Name, "wmma_i32_16x16x16_iu8")
			name = strings.Replace(name, "mfma_i32_16x16x16i8", "mfma_f32_16x16x16f16", 1)
			i := slices.IndexFunc(tables.Instructions, func(in instruction) bool { return in.Builtin == "__builtin_amdgcn_"+name })
			require.GreaterOrEqual(t, i, 0, a.Name)
			want := tables.Instructions[i]
			assert.Contains(t, want.Archs, strings.NewReplacer("gfx950", "gfx942", "gfx1151", "gfx1100").Replace(chip.Name)) // whose instructions they keep
			assert.Equal(t, want, instruction{want.Builtin, want.Archs, a.M, a.N, a.K, expand(a.A, 0), expand(a.B, 1), expand(a.C, 0)})
		}
	}
}

func TestLookup(t *testing.T) {
	chip, err := Lookup("gfx942:xnack-:sramecc+")
	require.NoError(t, err)
	assert.Equal(t, "gfx942:sramecc+:xnack-", chip.Name)
	for _, name := range []string{"", "gfx906", "GFX942", "gfx942:", "gfx942:xnack", "gfx942:xnack+:xnack-", "gfx1100:xnack-", "../gfx942"} {
		_, err := Lookup(name)
		assert.ErrorIs(t, err, ErrUnknown, name)
	}
}
