package target

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
	"hipdnn/test/testkit"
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
			// The tables have no packed dot products, and nothing like these instructions of gfx908 and gfx950.
			untabulated := []string{"mfma_f32_16x16x8bf16", "mfma_i32_16x16x64_i8"}
			if chip.Dialect != AMD || a.PackedDot != nil || slices.Contains(untabulated, a.Name) {
				continue
			}
			// The tables lack these, which are laid out like the same chip's instruction for another type.
			name := regexp.MustCompile(`wmma_f32_16x16x16_..8_..8`).ReplaceAllString(a.Name, "wmma_i32_16x16x16_iu8")
			name = strings.Replace(name, "mfma_i32_16x16x16i8", "mfma_f32_16x16x16f16", 1)
			name = regexp.MustCompile(`mfma_f32_16x16x32_b?f16`).ReplaceAllString(name, "mfma_i32_16x16x32_i8")
			i := slices.IndexFunc(tables.Instructions, func(in instruction) bool {
				return in.Builtin == "__builtin_amdgcn_"+name
			})
			require.GreaterOrEqual(t, i, 0, a.Name)
			want := tables.Instructions[i]
			assert.Contains(t, want.Archs, tabulated(chip.Name))
			assert.Equal(t, want, instruction{
				want.Builtin, want.Archs, a.M, a.N, a.K, expand(a.A, 0), expand(a.B, 1), expand(a.C, 0),
			})
		}
	}
}

// tabulated returns the chip in AMD's tables that has the same layouts as another.
func tabulated(name string) string {
	for prefix, chip := range map[string]string{"gfx90a": "gfx90a", "gfx11": "gfx1100", "gfx12": "gfx1201"} {
		if strings.HasPrefix(name, prefix) {
			return chip
		}
	}
	return "gfx942"
}

// LLVM prints its own figure for the waves that a kernel's registers allow.
func TestRegisterFilesAreThoseOfLLVM(t *testing.T) {
	clang := testkit.Tool(t, "clang-22")
	counts := []int{44, 70, 100, 130, 170, 250}
	var source strings.Builder
	for _, count := range counts {
		fmt.Fprintf(&source, `kernel void k%d() { __asm volatile("" ::: "v%d"); }`, count, count-1)
	}
	path := filepath.Join(t.TempDir(), "registers.cl")
	require.NoError(t, os.WriteFile(path, []byte(source.String()), 0o600))
	for _, chip := range chips {
		if chip.Dialect != AMD {
			continue
		}
		listing := testkit.Run(t, ".", clang, "-target", "amdgcn-amd-amdhsa", "-mcpu="+chip.Name, "-nogpulib",
			"-cl-no-stdinc", "-S", "-o", "-", path)
		for _, count := range counts {
			_, own, _ := strings.Cut(listing, fmt.Sprintf("\nk%d:", count))
			theirs := regexp.MustCompile(`; Occupancy: (\d+)`).FindStringSubmatch(own)[1]
			assert.Equal(t, theirs, strconv.Itoa(chip.WavesPerSIMD(count, 0, 0)), "%s with %d registers", chip.Name,
				count)
		}
	}
}

func TestALaterChipTakesItsFamilysTarget(t *testing.T) {
	for later, generic := range map[string]string{
		"gfx1153": "gfx11-generic", "gfx1037": "gfx10-3-generic", "gfx1202": "gfx12-generic",
		"gfx951:xnack-": "gfx9-4-generic:xnack-",
	} {
		chip, err := Lookup(later)
		require.NoError(t, err)
		assert.Equal(t, generic, chip.Name)
	}
}

func TestDiesFollowTheComputeUnits(t *testing.T) {
	for units, dies := range map[int]int{304: 8, 228: 6, 152: 4, 38: 1} {
		chip, err := Lookup("gfx942")
		require.NoError(t, err)
		chip.Resize(units, 0, 0)
		assert.Equal(t, dies, chip.XCDs)
	}
}

func TestLookup(t *testing.T) {
	chip, err := Lookup("gfx942:xnack-:sramecc+")
	require.NoError(t, err)
	assert.Equal(t, "gfx942:sramecc+:xnack-", chip.Name)
	for _, name := range []string{
		"", "gfx906", "gfx1250", "gfx1170", "gfx110/", "gfx11000", "GFX942", "gfx942:", "gfx942:xnack",
		"gfx942:xnack+:xnack-", "gfx1100:xnack-", "../gfx942",
	} {
		_, err := Lookup(name)
		assert.ErrorIs(t, err, ErrUnknown, name)
	}
}
