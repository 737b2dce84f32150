package tile

import "hipdnn/tensor/index"

// Grid runs body once for each of count workgroups. If the chip cannot launch so many, each workgroup takes several in
// a grid-stride loop.
func (b *Builder) Grid(count index.Dim, threads int, body func(block index.Expr)) {
	if b.Backwards && count.Most() > 1 {
		forwards := body
		body = func(block index.Expr) { forwards(b.bindInRange("from_end", count.Plus(-1).Sub(block), count)) }
	}
	if b.innerGrid != nil {
		b.innerGrid(count, threads, body)
		return
	}
	k, most := b.Kernel, b.Chip.MaxBlocksOf(threads)
	b.launch(count.Min(index.Const(most)), threads)
	if count.Most() <= most {
		body(k.Block)
	} else {
		b.DynamicLoop("grid_step", count.CeilDiv(most), func(step index.Expr) {
			block := step.Mul(most).Add(k.Block)
			b.If(index.Below(block, count), func() {
				body(b.bindInRange("work_item", block, count))
				b.Barrier() // the next item uses the same shared memory
			})
		})
	}
	k.Body = b.scopes[0].body
}

func (b *Builder) launch(blocks index.Dim, threads int) {
	k := b.Kernel
	k.Blocks, k.Threads = blocks, threads
	k.Block, k.Thread = index.Var("block", blocks), index.Var("tid", threads)
	b.perLane[k.Thread] = true
}

// GridByXCD is [Builder.Grid] for workgroups that share data with those of nearby numbers. The hardware deals
// workgroups to the XCDs in turn, and each XCD has its own L2. So they are renumbered, to give each XCD a run of
// neighbours.
func (b *Builder) GridByXCD(count index.Dim, threads int, body func(block index.Expr)) {
	xcds := b.Chip.XCDs
	if xcds < 2 || count.Typical() < b.Chip.ComputeUnits {
		b.Grid(count, threads, body)
		return
	}
	perXCD := count.CeilDiv(xcds)
	b.Grid(perXCD.Mul(xcds), threads, func(block index.Expr) {
		remapped := block.Mod(xcds).Times(perXCD).Add(block.Div(xcds))
		b.If(index.Below(remapped, count), func() { body(b.bindInRange("xcd_block", remapped, count)) })
	})
}

// SideBySide builds one kernel from so many subkernels. Each calls [Builder.Grid] once, with the same number of
// threads, and gets the next range of workgroups. They all start at the bottom of shared memory.
func (b *Builder) SideBySide(subkernels int, emit func(subkernel int)) {
	k, blocks, sharedBytes := b.Kernel, index.Zero, 0
	b.innerGrid = func(count index.Dim, threads int, body func(block index.Expr)) {
		if k.Threads == 0 {
			b.launch(index.Const(b.Chip.MaxBlocksOf(threads)), threads)
		} else if k.Threads != threads {
			panic("tile: subkernels differ in their threads")
		}
		b.Comment(k.Summary)
		block := k.Block.Sub(blocks)
		b.If(index.Below(block, count), func() {
			b.depth[k.Thread] = b.innermost() // so that no subkernel computes another's indices
			body(b.bindInRange("own_block", block, count))
		})
		blocks, sharedBytes = blocks.Add(count), max(sharedBytes, k.SharedBytes)
		k.SharedBytes, b.depth[k.Thread] = 0, 0
	}
	for subkernel := range subkernels {
		emit(subkernel)
	}
	k.Blocks, k.SharedBytes, k.Body = blocks, sharedBytes, b.scopes[0].body
}

// Inline runs another kernel's whole grid in the current workgroup, one block after another. That kernel must ask
// [Builder.Grid] for this one's number of threads. What it leaves in shared memory can be read afterwards.
func (b *Builder) Inline(emit func()) {
	outerGrid, summary := b.innerGrid, b.Kernel.Summary
	b.innerGrid = func(count index.Dim, threads int, body func(block index.Expr)) {
		if b.Kernel.Threads != threads {
			panic("tile: an inlined kernel differs in its threads")
		}
		b.DynamicLoop("inlined_block", count, func(block index.Expr) {
			body(block)
			b.Barrier()
		})
	}
	emit()
	b.innerGrid, b.Kernel.Summary = outerGrid, summary
}
