package index

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/base/num"
)

var testVars = map[string]Expr{"b": Var("b", 50), "t": Var("t", 256), "j": Var("j", 8)}

func parse(t *testing.T, text string) Expr {
	t.Helper()
	e, err := Parse(text, testVars)
	require.NoError(t, err)
	return e
}

func TestSimplifies(t *testing.T) {
	for text, want := range map[string]string{
		"(8*t + j) / 64":              "t / 8",
		"(8*t + j) % 64":              "(t % 8) * 8 + j",
		"(t/28)*28 + t%28":            "t",
		"t/4%4*4 + t%4":               "t % 16",
		"(2048*b + 8*t + j) % 200":    "((b * 256 + t) % 25) * 8 + j",
		"(64*b + t%8*8 + j) / 256":    "b / 4",
		"t / 4 / 8":                   "t / 32",
		"t % 64 / 8":                  "t / 8 % 8",
		"(j - 1) / 8":                 "(j + 7) / 8 - 1",
		"(8*t) ^ j":                   "t * 8 + j",
		"t - t + 3":                   "3",
		"t/784*784+t/28%28*28 + t%28": "t",
	} {
		assert.Equal(t, want, parse(t, text).String(), text)
	}
}

func TestFlattenUndoesUnflatten(t *testing.T) {
	flat := parse(t, "2048*b + 8*t + j")
	for _, dims := range [][]int{{64, 28, 28}, {3, 1, 7, 5, 200}, {1, 500, 3, 3, 64}, {9, 127, 1000}} {
		assert.Equal(t, flat, Flatten(Unflatten(flat, dims), dims), "%v", dims)
	}
}

type valuation map[Expr]int

// random returns an expression, and a function that computes it without simplifying.
func random(r *rand.Rand, depth int) (Expr, func(valuation) int) {
	if depth == 0 {
		v := testVars[[]string{"b", "t", "j"}[r.IntN(3)]]
		return v, func(at valuation) int { return at[v] }
	}
	x, f := random(r, depth-1)
	k := []int{1, 2, 3, 4, 6, 7, 8, 16, 24, 64}[r.IntN(10)]
	switch r.IntN(8) {
	case 0:
		return x.Div(k), func(at valuation) int { return num.FloorDiv(f(at), k) }
	case 1:
		return x.Mod(k), func(at valuation) int { return (f(at)%k + k) % k }
	case 2:
		return x.Mul(-k).Plus(5), func(at valuation) int { return 5 - k*f(at) }
	case 3:
		return x.Div(k).Mod(3).Mul(k).Add(x.Mod(k)), func(at valuation) int { return (f(at)%(3*k) + 3*k) % (3 * k) }
	case 4:
		y, g := random(r, depth-1)
		return x.Mod(16).Xor(y.Mod(k)), func(at valuation) int { return f(at)&15 ^ (g(at)%k+k)%k }
	default:
		y, g := random(r, r.IntN(depth))
		return x.Mul(k).Add(y), func(at valuation) int { return k*f(at) + g(at) }
	}
}

func TestAgreesWithBruteForce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		e, exact := random(r, 1+r.IntN(5))
		reread, size := parse(t, e.String()), 1+r.IntN(64)
		guard := Below(e, size)
		lo, hi := e.Range()
		for range 12 {
			at, constants := valuation{}, map[Expr]Expr{}
			for _, name := range []string{"b", "t", "j"} {
				v := testVars[name]
				_, last := v.Range()
				at[v] = []int{0, last, r.IntN(last), r.IntN(last)}[r.IntN(4)]
				constants[v] = Const(at[v])
			}
			want, value := exact(at), func(v Expr) int { return at[v] }
			require.Equal(t, want, e.Eval(value), "%v", e)
			require.Equal(t, want, reread.Eval(value), "%v", e)
			require.Equal(t, Const(want), e.Subst(constants), "%v", e)
			require.True(t, lo <= want && want <= hi, "%v is %d, outside [%d,%d]", e, want, lo, hi)
			require.Equal(t, want >= 0 && want < size, len(guard.Subst(constants)) == 0, "%v < %d", e, size)
		}
	}
}

func TestGuardDropsTheVectorLane(t *testing.T) {
	e := parse(t, "2048*b + 8*t + j")
	assert.False(t, Below(e, 1000).Uses(testVars["j"]))
	assert.True(t, Below(e, 1001).Uses(testVars["j"]))
	assert.Empty(t, Below(e, 50*2048))
}

func TestWidensOnlyWhereNeeded(t *testing.T) {
	assert.Equal(t, "b * 4096 + t", parse(t, "4096*b + t").Format("i64"))
	assert.Equal(t, "i64(b) * 100000000 + i64(t)", parse(t, "100000000*b + t").Format("i64"))
}

func TestParseRejects(t *testing.T) {
	for _, text := range []string{"", "x", "t*t", "t/0", "t%-2", "f(t)", "1.5", "(0-t)^j", "t +"} {
		_, err := Parse(text, testVars)
		assert.Error(t, err, text)
	}
}
