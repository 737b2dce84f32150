package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/engine/knob"
	"hipdnn/internal/driver/build"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func overridable(t *testing.T, path string) *ops.Graph {
	g, err := hipdnn.ReadGraph(path)
	require.NoError(t, err)
	g.OverrideShapes = true
	return g
}

func built(t testing.TB, e Engine, g *ops.Graph, device string) (Plan, *runtime.Device) {
	d, err := runtime.Open(device)
	require.NoError(t, err)
	p, err := e.Build(t.Context(), g, d, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p, d
}

// varyingAxes spells each port as its key and a mark for each axis: v if its length may change.
func varyingAxes(t *testing.T, g *ops.Graph) string {
	layouts, err := g.OverrideLayouts()
	require.NoError(t, err)
	var ports []string
	for _, p := range layouts[len(layouts)-1].Ports() {
		marks := []byte(strings.Repeat(".", len(p.Dims)))
		for axis, n := range p.Dims {
			if dim.IsSymbolic(n) {
				marks[axis] = 'v'
			}
		}
		ports = append(ports, p.Key+":"+string(marks))
	}
	return strings.Join(ports, " ")
}

func TestWhichAxesMayBeOverridden(t *testing.T) {
	paths, err := filepath.Glob("../testdata/workloads/small/*.json")
	require.NoError(t, err)
	var all strings.Builder
	for _, path := range paths {
		fmt.Fprintln(&all, filepath.Base(path), varyingAxes(t, overridable(t, path)))
	}
	testkit.Golden(t, "testdata/overridable_axes.txt", all.String())
}

// The ways in which a caller may lay out a tensor that has become smaller.
var strideStyles = map[string]func(t, declared *ops.Tensor) []int{
	"kept":   func(_, declared *ops.Tensor) []int { return declared.Strides },
	"packed": func(t, declared *ops.Tensor) []int { return tensor.Packed(t.Dims, tensor.Order(declared.Strides)...) },
	"spread": func(t, declared *ops.Tensor) []int {
		strides, step := make([]int, len(t.Dims)), 2
		for _, axis := range slices.Backward(tensor.Order(declared.Strides)) {
			strides[axis], step = step, step*t.Dims[axis]+1
		}
		return strides
	},
}

// shrunk returns the graph with fixed shapes that a call with random lengths and a style of strides asks for.
func shrunk(t *testing.T, layout *ops.Graph, style string, random *rand.Rand) *ops.Graph {
	sizes := map[string]int{}
	for _, d := range layout.Dims {
		multiple := max(d.Multiple, 1)
		sizes[d.Name] = d.Min + multiple*random.IntN((d.Max-d.Min)/multiple+1)
		if strings.HasPrefix(d.Name, "stride") {
			sizes[d.Name] = d.Typical[0]
		}
	}
	g, err := layout.At(sizes)
	require.NoError(t, err)
	declared := layout.Declared().Ports()
	for i, p := range g.Ports() {
		if p.Ragged == nil && p.Type.Bits() >= 8 && !slices.Contains(declared[i].Strides, 0) {
			p.Strides = strideStyles[style](p.Tensor, declared[i].Tensor)
		}
	}
	g.OverrideShapes = true
	return g
}

// checkOverride verifies the kernels that serve the shapes of a graph, and that the plan runs just those.
func checkOverride(t *testing.T, p Plan, d *runtime.Device, g *ops.Graph) (layoutNumber int) {
	shaped, isShaped := p.(*shapedPlan)
	require.True(t, isShaped)
	inputs, err := verify.Inputs(g, 1)
	require.NoError(t, err)
	got, err := Run(p, g, d, inputs)
	require.NoError(t, err, "%v", g)
	for i, l := range shaped.layouts {
		call := l.newCall()
		if call.match(shapesOf(g)).kind != fits {
			continue
		}
		own, isCompiled := l.plan.(*compiled)
		require.True(t, isCompiled)
		sized, err := own.At(call.sizes...)
		require.NoError(t, err)
		_, err = verify.Check(t.Context(), g, sized, inputs)
		if errors.Is(err, verify.ErrUnchecked) { // one set of data may say too little, and this tries several
			_, err = verify.CheckSeed(t.Context(), g, sized, 2)
		}
		require.NoError(t, err, "%v", g)
		want, err := sized.Run(inputs)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		return i
	}
	require.Fail(t, "the plan ran, but no layout fits")
	return 0
}

// checkOverrides tries each style of strides, on a device that the seed chooses.
func checkOverrides(t *testing.T, g *ops.Graph, seed uint64) {
	devices := slices.DeleteFunc(testkit.Devices(), func(name string) bool { return strings.HasSuffix(name, "/llvm") })
	random := rand.New(rand.NewPCG(testkit.Seed(), seed))
	layouts, err := g.OverrideLayouts()
	require.NoError(t, err)
	p, d := built(t, Builtin()[0], g, devices[random.IntN(len(devices))])
	data, err := Stored{Plan: p, Graph: g}.Marshal()
	require.NoError(t, err)
	restored, err := LoadPlan(data, d)
	require.NoError(t, err)
	defer func() { require.NoError(t, restored.Plan.Close()) }()
	p = restored.Plan
	assert.Zero(t, checkOverride(t, p, d, shrunk(t, layouts[0], "kept", random)), "the fastest layout must serve")
	checkOverride(t, p, d, shrunk(t, layouts[len(layouts)-1], "packed", random))
	checkOverride(t, p, d, shrunk(t, layouts[len(layouts)-1], "spread", random))
}

func TestOverriddenShapesAgreeWithTheReference(t *testing.T) {
	paths, err := filepath.Glob("../testdata/workloads/small/*.json")
	require.NoError(t, err)
	if os.Getenv("HIPDNN_CORPUS") != "" {
		paths = append(paths, testkit.Corpus(t)...)
	}
	for i, path := range paths {
		const rarity = 24
		if !testkit.Turn(t.Name(), i, rarity) {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			checkOverrides(t, overridable(t, path), uint64(i))
		})
	}
}

func TestOverriddenAttentionAgreesWithTheReference(t *testing.T) {
	for i, choices := range [][]string{
		{"ragged", "causal"}, {"ragged", "backward"}, {"padded", "statistics"}, {"paged"}, {"bias", "backward"},
		{"running sums"}, {"block mask"}, {"ragged with lengths"},
	} {
		t.Run(strings.Join(choices, " "), func(t *testing.T) {
			t.Parallel()
			g := ops.NewGraph("attention")
			append(testkit.AttentionCase{"f16", "d64", "65x63", "grouped"}, choices...).Add(g)
			g.OverrideShapes = true
			assert.GreaterOrEqual(t, strings.Count(varyingAxes(t, g), ":v.v."), 4, "of q, k, v and o")
			if testkit.Turn("overridden attention", i, 8) {
				checkOverrides(t, g, uint64(i))
			}
		})
	}
}

func square(declare func(g *ops.Graph) (m, k int)) *ops.Graph {
	g := ops.NewGraph("square")
	m, k := declare(g)
	g.Output("y", ops.MatMul(g.Input("x", tensor.F32, m, k), g.Input("w", tensor.F32, k, 4)))
	return g
}

func overridableSquare() *ops.Graph {
	g := square(func(*ops.Graph) (m, k int) { return 4, 4 })
	g.OverrideShapes = true
	return g
}

func rangedSquare() *ops.Graph {
	return square(func(g *ops.Graph) (m, k int) { return g.Dim("m", 1, 4), g.Dim("k", 1, 4) })
}

func TestEveryEngineTakesShapes(t *testing.T) {
	t.Parallel()
	inputs := map[string]*tensor.Array{
		"x": tensor.From(tensor.F32, []int{1, 2, 3, 4, 5, 6}, 3, 2),
		"w": tensor.From(tensor.F32, []int{1, 0, 1, 2, 0, 1, 1, 0}, 2, 4),
	}
	want := tensor.From(tensor.F32, []int{1, 2, 3, 2, 3, 4, 7, 6, 5, 6, 11, 10}, 3, 4)
	smaller := square(func(*ops.Graph) (m, k int) { return 3, 2 })
	smaller.OverrideShapes = true
	for _, e := range []Engine{Builtin()[0], reference{}} {
		graphs := map[*ops.Graph]*ops.Graph{overridableSquare(): smaller, rangedSquare(): rangedSquare()}
		for compiled, given := range graphs {
			p, d := built(t, e, compiled, "host")
			promised, err := e.Workspace(compiled, d, nil)
			require.NoError(t, err)
			assert.Equal(t, promised, p.WorkspaceBytes())
			outputs, err := Run(p, given, d, inputs)
			require.NoError(t, err)
			assert.Equal(t, want, outputs["y"], e.Name())
		}
	}
}

func TestBadShapesAreRefusedBeforeAnyLaunch(t *testing.T) {
	t.Parallel()
	shape := func(uid int64, rows, columns int, strides ...int) Shape {
		return Shape{UID: uid, Dims: []int{rows, columns}, Strides: strides}
	}
	g := overridableSquare()
	x, w, y := g.Tensors[0].UID, g.Tensors[1].UID, g.Tensors[2].UID
	p, d := built(t, Builtin()[0], g, "host")
	for want, shapes := range map[string][]Shape{
		"uid 99, which no tensor has": {shape(99, 1, 1, 1, 1)},
		"two shapes are given":        {shape(x, 4, 4, 4, 1), shape(x, 4, 4, 4, 1)},
		"2 dims and 1 strides":        {shape(x, 4, 4, 4)},
		`the length of axis 0 of tensor "x" is 5, outside its range of 1..4`:       {shape(x, 5, 4, 4, 1)},
		`the length of axis 0 of tensor "x" is 0, outside its range of 1..4`:       {shape(x, 0, 4, 4, 1)},
		`the stride of axis 0 of tensor "x" is -4, outside its range`:              {shape(x, 4, 4, -4, 1)},
		`the length of axis 0 of tensor "y" is 4, but the other shapes make it 2`:  {shape(x, 2, 4, 4, 1)},
		`the length of axis 0 of tensor "w" is 3, but the other shapes make it 4`:  {shape(w, 3, 4, 4, 1)},
		`the strides of output "y" overlap, so two results would share an address`: {shape(y, 4, 4, 3, 1)},
	} {
		err := Execute(p, 0, 0, nil, shapes)
		require.ErrorIs(t, err, plan.ErrSize)
		assert.ErrorContains(t, err, want)
	}
	_, err := Builtin()[0].Build(t.Context(), g, d, knob.Settings{build.TuningKnob: 1})
	require.ErrorIs(t, err, knob.ErrInvalid)

	ranged, _ := built(t, Builtin()[0], rangedSquare(), "host")
	assert.ErrorContains(t, ranged.Execute(0, 0, nil), "no shape is given that shows m=1..4")
	assert.ErrorContains(t, Execute(ranged, 0, 0, nil, []Shape{shape(x, 2, 7, 7, 1)}),
		`axis 1 of tensor "x": k is 7, outside its range of 1..4`)

	g.OverrideShapes = false
	fixed, _ := built(t, Builtin()[0], g, "host")
	assert.ErrorContains(t, Execute(fixed, 0, 0, nil, []Shape{shape(x, 4, 4, 4, 1)}), "is_override_shape_enabled")
}

func TestOverridingDoesNotAllocateAndMayWorkInPlace(t *testing.T) {
	g := ops.NewGraph("twice")
	g.OverrideShapes = true
	x := g.Input("x", tensor.F32, 4, 8)
	y := g.Output("y", ops.Add(x, x))
	p, d := built(t, Builtin()[0], g, "host")
	memory, err := d.Alloc(x.Elements() * x.Type.Size())
	require.NoError(t, err)
	defer memory.Close()
	data := tensor.From(tensor.F32, []int{1, 2, 3, 4, 5, 6, 7, 8}, 8)
	require.NoError(t, d.Upload(memory.Buffer, data.Data))
	buffers := []Buffer{{x.UID, memory.Address}, {y.UID, memory.Address}}
	shapes := []Shape{{x.UID, []int{2, 3}, []int{4, 1}}, {y.UID, []int{2, 3}, []int{4, 1}}}
	// That calls the function twice.
	assert.Zero(t, testing.AllocsPerRun(1, func() { err = Execute(p, 0, 0, buffers, shapes) }))
	require.NoError(t, err)
	require.NoError(t, d.Download(data.Data, memory.Buffer))
	assert.Equal(t, []int{4, 8, 12, 4, 20, 24, 28, 8}, tensor.Values[int](data))
}
