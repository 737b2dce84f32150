package pipeline

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/base/num"
	"hipdnn/ir/kernel"
	"hipdnn/tensor/index"
)

// Slots are the registers in which a producer warp group keeps tiles that it must convert, such as narrow weights. It
// loads each some steps before it stores it, since no other waves are there to hide the wait.
type Slots struct {
	buffer *Buffer
	kTile  index.Expr // stands for any in the evaluators
	slots  []slot
}

type slot struct {
	ev   *emit.Evaluator
	term *emit.Term
}

// NewSlots declares those for a buffer whose tiles pass through registers. The locator must give zeros beyond the last
// of so many tiles.
func (b *Buffer) NewSlots(tiles int, locate func(kTile index.Expr) Locator) *Slots {
	const registers, registerBits, fewest, most = 32, 32, 2, 4
	s, count := &Slots{buffer: b, kTile: index.Var("any_k_tile", tiles+2*most)}, fewest
	for len(s.slots) < count {
		ev := b.g.NewEvaluator(b.copyLayout.Shape())
		at, guard := locate(s.kTile)(ev.Vars)
		term := ev.Bind(b.Value, at, guard)
		// A row beyond the matrix may hold anything, since its sums are not stored.
		term.Guard = slices.DeleteFunc(slices.Clone(guard), func(bound index.Bound) bool {
			return !bound.Expr.Uses(s.kTile)
		})
		ev.MarkMainloop()
		ev.Allocate(b.copyLayout)
		s.slots = append(s.slots, slot{ev, term})

		bits := 0
		for _, load := range ev.Loads {
			bits = max(bits, load.Tile.Layout.Regs()*load.Node.Type.Bits())
		}
		count = num.Clamp(registers*registerBits/bits, fewest, most)
	}
	return s
}

// Len returns the number of slots.
func (s *Slots) Len() int { return len(s.slots) }

// Load starts to fill a slot with a tile.
func (s *Slots) Load(slot int, kTile index.Expr) {
	ev := s.slots[slot].ev
	ev.Substitute(s.kTile, kTile)
	ev.Reload()
}

// Store converts the tile in a slot into the stage of a step, and counts this thread toward that stage's being full.
// The proxy fence is left to the consumers, since here it would wait for the other slots' loads.
func (s *Slots) Store(slot int, kTile, step index.Expr) {
	b, ev := s.buffer, s.slots[slot].ev
	ev.Substitute(s.kTile, kTile)
	l, _ := b.copyLayout.Along(b.sharedFast)
	b.g.Store(ev.MMAOperand(b.Name+"_stage", s.slots[slot].term, b.Type, l), b.Access(ev.Vars, ev.Vars, step))
	b.g.Emit(&kernel.MBarrierArrive{MBarrier: b.fullBarrier(step)})
}
