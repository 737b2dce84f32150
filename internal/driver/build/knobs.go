package build

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"hipdnn/engine/knob"
	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/ir/tunable"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// The compiler's knobs. Those that start with global are hipDNN's, for every engine.
const (
	WorkspaceKnob = "global.workspace_size_limit"
	TuningKnob    = "global.benchmarking"
	FusionKnob    = "hipdnn_go.fusion"
	TileKnob      = "hipdnn_go.tile"
	TF32Knob      = "hipdnn_go.tf32"
	AtomicsKnob   = "hipdnn_go.atomics"
	HalvesKnob    = "hipdnn_go.half_products"
	UnitsKnob     = "hipdnn_go.compute_units"
	XCDsKnob      = "hipdnn_go.xcds"
	CacheKnob     = "hipdnn_go.cache_bytes"
)

// KnobsVariable names the environment's variable for settings that hold unless a caller gives others.
const KnobsVariable = "HIPDNN_KNOBS"

// Offer returns the knobs for the unit's chip.
func (u *Unit) Offer() []knob.Knob {
	const off, on int64 = 0, 1
	tiles := []any{tunable.DefaultName}
	for _, name := range gemm.TileNames(u.Chip) {
		tiles = append(tiles, name)
	}
	return []knob.Knob{
		{
			ID: WorkspaceKnob,
			Description: "The most bytes of workspace. Beyond it, kernels that need none are chosen, or the graph " +
				"is refused.", Default: int64(math.MaxInt64), Min: off, Max: int64(math.MaxInt64),
		},
		{
			ID: TuningKnob, Description: "Whether to tune the graph for up to 30 s before it is compiled for a device.",
			Default: off, Min: off, Max: on,
		},
		{ID: FusionKnob, Description: "Whether operations may share a kernel.", Default: on, Min: off, Max: on},
		{
			ID: TileKnob, Description: "The tiling of every GEMM. It is an error if one cannot have it.",
			Default: tunable.DefaultName, Values: tiles,
		},
		{
			ID: TF32Knob, Description: "Whether products of floats may use only ten bits of each operand's fraction.",
			Default: off, Min: off, Max: on,
		},
		{
			ID: AtomicsKnob,
			Description: "Whether a long sum may be added up in its float output, with no workspace. Results then " +
				"vary in their last bits.", Default: off, Min: off, Max: on,
		},
		{
			ID: HalvesKnob, Default: "auto", Values: []any{"auto", "flush", "bfloat16", "float"},
			Description: "How halves are multiplied on gfx90a, which would flush those below 6.1e-5. " +
				"With auto, a graph that computes gradients takes bfloat16.",
		},
		{
			ID: UnitsKnob, Default: int64(u.Chip.ComputeUnits), Min: int64(2), Max: int64(4096),
			Description: "The compute units to schedule for. A device gives its own, and a chip's name those of " +
				"its largest board.",
		},
		{
			ID: XCDsKnob, Default: int64(max(u.Chip.XCDs, 1)), Min: int64(1), Max: int64(64),
			Description: "The XCDs over which workgroups are dealt. Unless it is set, it follows the compute units.",
		},
		{
			ID: CacheKnob, Default: int64(u.Chip.CacheBytes), Min: int64(1), Max: int64(1 << 40),
			Description: "The size of one XCD's L2 cache.",
		},
	}
}

// fitChip applies the knobs that change what the chip's record says.
func (u *Unit) fitChip(g *ops.Graph, settings knob.Settings) {
	size := func(id string) int {
		value, _ := settings[id].(int64)
		return int(value)
	}
	u.Chip.Resize(size(UnitsKnob), size(XCDsKnob), size(CacheKnob))
	switch choice := settings[HalvesKnob]; {
	case !u.Chip.FlushesHalves || choice == "flush":
		u.Chip.HalvesAs = 0
	case choice == "float":
		u.Chip.HalvesAs = tensor.F32
	case choice == "bfloat16" || hasGradients(g):
		u.Chip.HalvesAs = tensor.BF16
	}
}

// hasGradients looks inside custom operations too. Lowering reports a graph that is not valid.
func hasGradients(g *ops.Graph) bool {
	expanded, err := g.Expand()
	return err == nil && expanded.HasGradients()
}

// Settings returns the unit's knobs over the environment's, checked.
func (u *Unit) Settings() (knob.Settings, error) {
	all, err := knob.Parse(strings.FieldsFunc(os.Getenv(KnobsVariable), func(r rune) bool { return r == ';' })...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", KnobsVariable, err)
	}
	maps.Copy(all, u.Knobs)
	if len(all) == 0 {
		return all, nil
	}
	return all.Resolve(u.Offer())
}

// Schedule fills in the module and the kernels. If after is not nil, it is called for each state of the module.
func (u *Unit) Schedule(g *ops.Graph, after func(pass string)) error {
	settings, err := u.Settings()
	if err != nil {
		return err
	}
	u.fitChip(g, settings)
	u.Unfused = u.Unfused || settings[FusionKnob] == int64(0)
	tile, _ := settings[TileKnob].(string)
	limit, limited := settings[WorkspaceKnob].(int64)
	choices, tf32, atomics := u.Choices, settings[TF32Knob] == int64(1), settings[AtomicsKnob] == int64(1)
	if choices == nil {
		if picked := u.Recorded(); len(picked) > 0 || tile != "" || limited || tf32 || atomics {
			choices = &tunable.Choices{Picked: picked}
		}
	}
	if choices != nil {
		choices.Tile, choices.TF32, choices.Atomics = tile, tf32, atomics
	}
	defer warnOfIllegalChoices(choices)
	fits := func() bool { return int64(u.Module.WorkspaceBytes()) <= limit }
	if limited {
		if err := u.schedule(g, choices, nil); err != nil {
			return err
		}
		choices.Frugal, choices.Offered, choices.TileRefusal = !fits(), slices.Clip(choices.Offered[:0]), ""
	}
	if err := u.schedule(g, choices, after); err != nil {
		return err
	}
	if choices != nil && choices.TileRefusal != "" {
		return fmt.Errorf("%w: %s=%q cannot be had on %s for %s",
			knob.ErrInvalid, TileKnob, tile, u.Chip.Name, choices.TileRefusal)
	}
	if !limited || fits() {
		return nil
	}
	return fmt.Errorf("%w: the graph needs %d bytes of workspace, but %s is %d",
		ops.ErrUnsupported, u.Module.WorkspaceBytes(), WorkspaceKnob, limit)
}
