package ops

import (
	"cmp"
	"fmt"

	"hipdnn/ir"
	"hipdnn/tensor/index"
)

func (p *PagedCacheStoreOp) infer() error {
	if err := cmp.Or(p.Cache.checkGiven(), checkIndices(p.Slots)); err != nil {
		return err
	}
	x, cache := p.X.shape(), p.Cache.shape()
	switch {
	case len(x) != 3 && len(x) != 4:
		return fmt.Errorf("%w: %v must have dims [T, H, D] or [B, H, S, D]", ErrShape, p.X)
	case len(cache) != 4 || cache[1] != x[1] || cache[3] != x[len(x)-1]:
		return fmt.Errorf("%w: %v must have dims [pages, %v, slots of a page, %v]",
			ErrShape, p.Cache, x[1], x[len(x)-1])
	case p.Scale != nil && p.Scale.count() != index.One:
		return fmt.Errorf("%w: the scale must have one element", ErrShape)
	case cache[0].Times(cache[2]).Most() > maxIndexed:
		return fmt.Errorf("%w: a cache may have at most 2^30 slots", ErrUnsupported)
	}
	return needDims(p.Slots, tokenAxes(x)...)
}

// tokenAxes returns what stands for T in [T, H, D], or for B and S in [B, H, S, D].
func tokenAxes(all []index.Expr) []index.Expr {
	return append([]index.Expr{all[0]}, all[2:len(all)-1]...)
}

func (p *PagedCacheStoreOp) lower(l *lowering) {
	x, pageSize := l.read(p.X), p.Cache.shape()[2]
	capacity := p.Cache.shape()[0].Times(pageSize)
	l.reportStrayIndex(indexRange{indices: p.Slots, length: capacity, skipsNegative: true})
	if p.Scale != nil {
		f := formula{l.Func, l.floatType(p.X, p.Scale), x.Dims}
		scale := l.Broadcast(l.Reshape(l.Cast(l.read(p.Scale), f.kind), index.Dims(1)), f.dims)
		x = f.mul(l.Cast(x, f.kind), scale)
	}
	table := l.table(p.Slots)
	l.overwrite(p.Cache.Replaces, p.Cache, x, func(store *ir.Node) []index.Expr {
		at := ir.Coords(x.Dims)
		slot := store.Lookup(table, index.Flatten(tokenAxes(at), p.Slots.shape()), index.Const(nowhere), capacity)
		store.Valid = index.Below(slot, capacity)
		page, row := slot.Max(index.Zero).DivMod(pageSize)
		return []index.Expr{page, at[1], row, at[len(at)-1]}
	})
}
