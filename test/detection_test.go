package test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/ir/kernel"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// altered verifies a graph on an emulated chip, after changing the chip's record or the kernel's statements.
func altered(
	t *testing.T, g *ops.Graph, arch string, record func(*target.Chip), statement func(slot *kernel.Stmt),
) error {
	t.Helper()
	options(t, "host:"+arch) // skips without clang
	arch, backend, _ := strings.Cut(arch, "/")
	chip, err := target.Lookup(arch)
	require.NoError(t, err)
	if record != nil {
		record(chip)
	}
	u := &build.Unit{Arch: "host:" + arch, Backend: jit.Backend(cmp.Or(backend, "hip")), Chip: chip}
	require.NoError(t, u.Schedule(g, nil))
	if statement != nil {
		kernel.Walk(u.Kernels[0].Body, statement)
	}
	return verifyUnit(t, g, u)
}

func verifyUnit(t *testing.T, g *ops.Graph, u *build.Unit) error {
	t.Helper()
	_, err := verify.CheckSeed(t.Context(), g, loadUnit(t, u), 1)
	return err
}

func loadUnit(t *testing.T, u *build.Unit) *runtime.Executable {
	t.Helper()
	p, err := u.Compile(t.Context())
	require.NoError(t, err)
	name := p.Arch
	if name == "sm_90" {
		name = "cuda"
	}
	device, err := runtime.Open(name)
	require.NoError(t, err)
	e, err := device.Load(p)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	return e
}

// remove drops the statement of type S with the given number, and counts them all.
func remove[S kernel.Stmt](number int, count *int) func(slot *kernel.Stmt) {
	return func(slot *kernel.Stmt) {
		if _, ok := (*slot).(S); ok {
			if *count == number {
				*slot = &kernel.Comment{Text: "removed"}
			}
			*count++
		}
	}
}

func product() *ops.Graph {
	b := newBatch("product", tensor.BF16)
	b.out(ops.MatMul(b.in(32, 512), b.in(512, 64)))
	return b.Graph
}

var emulated = []string{"gfx90a", "gfx942", "gfx1100", "gfx1201", "sm_90"}

func TestASwappedFragmentLayoutIsCaught(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, arch := range emulated {
		require.NoError(t, altered(t, product(), arch, nil, nil), arch)
		require.ErrorIs(t, altered(t, product(), arch, func(chip *target.Chip) {
			atom := *chip.Atom(tensor.BF16, tensor.F32)
			atom.C.Reg, atom.C.Lane = slices.Clone(atom.C.Reg), slices.Clone(atom.C.Lane)
			atom.C.Reg[1], atom.C.Lane[4] = atom.C.Lane[4], atom.C.Reg[1]
			chip.Atoms = []*target.Atom{&atom}
		}, nil), verify.ErrMismatch, arch)
	}
}

func TestEveryMissingBarrierIsCaught(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	rows := newBatch("rows", tensor.F32)
	rows.out(softmax(rows.in(2, 4096), 1))
	for _, arch := range []string{"gfx942", "gfx1201", "sm_90"} {
		for g, fewest := range map[*ops.Graph]int{product(): 4, rows.Graph: 2} {
			barriers := 0
			require.NoError(t, altered(t, g, arch, nil, remove[*kernel.Barrier](-1, &barriers)))
			require.GreaterOrEqual(t, barriers, fewest)
			for number := range barriers {
				count := 0
				require.ErrorIs(t, altered(t, g, arch, nil, remove[*kernel.Barrier](number, &count)),
					verify.ErrMismatch, "%s: %s: barrier %d", arch, g.Name, number)
				require.Equal(t, barriers, count)
			}
		}
	}
}

func TestAMissingWaitIsCaught(t *testing.T) {
	for number := range 2 {
		require.ErrorIs(t, altered(t, product(), "sm_90", nil, remove[*kernel.AsyncWait](number, new(0))),
			verify.ErrMismatch)
	}
}

func TestAMissingWaitForTheCopyEngineOrAGroupIsCaught(t *testing.T) {
	t.Parallel()
	b := newBatch("group", tensor.BF16)
	b.out(ops.MatMul(b.in(128, 512), b.in(512, 64)))
	noRoomToSpecialize := func(c *target.Chip) { c.SharedBytes = 64 << 10 }
	for _, fault := range []func(*kernel.Stmt){
		remove[*kernel.MBarrierWait](0, new(0)), remove[*kernel.WGMMAWait](0, new(0)),
		remove[*kernel.WGMMAWait](1, new(0)), remove[*kernel.Barrier](0, new(0)),
	} {
		require.Error(t, altered(t, b.Graph, "sm_90", noRoomToSpecialize, fault))
	}
	require.NoError(t, altered(t, b.Graph, "sm_90", noRoomToSpecialize, nil))
}

func TestADroppedLastStepIsCaught(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	// The last step of K holds one term of 993.
	b := newBatch("tail", tensor.BF16)
	b.out(ops.MatMul(b.in(32, 993), b.in(993, 32)))
	for _, arch := range emulated {
		total := 0
		require.NoError(t, altered(t, b.Graph, arch, nil, remove[*kernel.MMA](-1, &total)))
		require.Equal(t, 2, total, "one in the main loop and one after it")
		require.ErrorIs(t, altered(t, b.Graph, arch, nil, remove[*kernel.MMA](1, new(0))), verify.ErrMismatch, arch)
	}
}

func TestAStrayWriteIsCaught(t *testing.T) {
	b := newBatch("stray", tensor.F32)
	b.out(ops.ReLU(b.in(1001)))
	err := altered(t, b.Graph, "gfx942", nil, func(slot *kernel.Stmt) {
		if c, ok := (*slot).(*kernel.Copy); ok && c.Dst.Mem.Written {
			c.Guard[0].Size = c.Guard[0].Size.Plus(1)
		}
	})
	require.ErrorIs(t, err, verify.ErrMismatch)
	require.ErrorContains(t, err, "byte 4004 of y2 f32[1001], which spans 4004")

	b = newBatch("gaps", tensor.F32)
	b.out(ops.ReLU(b.in(50))).Strided(2)
	err = altered(t, b.Graph, "gfx942", nil, func(slot *kernel.Stmt) {
		if c, ok := (*slot).(*kernel.Copy); ok && c.Dst.Mem.Written {
			c.Dst.Index, c.Guard = c.Dst.Index.Plus(1),
				append(c.Guard, index.Bound{Expr: c.Dst.Index, Size: index.Const(90)})
		}
	})
	require.ErrorContains(t, err, "byte 4 of y2")
}

func TestAMisalignedVectorIsCaught(t *testing.T) {
	b := newBatch("misaligned", tensor.F32)
	b.out(ops.ReLU(b.in(1024)))
	require.ErrorContains(t, altered(t, b.Graph, "gfx942", nil, func(slot *kernel.Stmt) {
		if c, ok := (*slot).(*kernel.Copy); ok && c.Src.Mem.Space == kernel.Global {
			c.Src.Index = c.Src.Index.Plus(1)
		}
	}), "misaligned")
}

func TestWorkBeyondTheLargestGridIsDone(t *testing.T) {
	t.Parallel()
	b := newBatch("grid", tensor.F16)
	b.out(ops.ReLU(b.in(100001)))
	b.out(softmax(b.in(17, 4096), 1))
	b.out(ops.MatMul(b.in(7, 64, 96), b.in(7, 96, 64)))
	for _, arch := range []string{"gfx942", "sm_90"} {
		require.NoError(t, altered(t, b.Graph, arch, func(chip *target.Chip) { chip.MaxBlocks = 3 }, nil))
	}
}

func TestFaultsInLLVMModulesAreCaught(t *testing.T) {
	t.Parallel()
	require.NoError(t, altered(t, product(), "gfx942/llvm", nil, nil))
	require.ErrorIs(t, altered(t, product(), "gfx942/llvm", nil, remove[*kernel.Barrier](0, new(0))),
		verify.ErrMismatch)
	require.ErrorIs(t, altered(t, product(), "gfx1201/llvm", nil, remove[*kernel.MMA](1, new(0))), verify.ErrMismatch)
}
