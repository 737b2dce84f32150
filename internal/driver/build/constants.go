package build

import (
	"bytes"
	"hash/maphash"
	"runtime"
	"slices"
	"sync"

	"hipdnn/internal/base/mapped"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
)

// constants is the block of memory that some plans carry.
type constants struct {
	data    []byte
	offsets map[*ir.Buffer]int
}

// Share gives scheduled units one block of constants, in which equal ones lie once.
func Share(units ...*Unit) {
	type piece struct {
		data   []byte
		offset int
	}
	type place struct {
		start *byte
		bytes int
	}
	c, seed, size := &constants{offsets: map[*ir.Buffer]int{}}, maphash.MakeSeed(), 0
	byHash, byPlace := map[uint64][]piece{}, map[place]int{}
	for _, u := range units {
		u.constants = c
		for _, b := range u.Module.Buffers {
			if b.Role != ir.Constant {
				continue
			}
			data := laidOut(b)
			here := place{&data[0], len(data)}
			if _, seen := byPlace[here]; !seen {
				hash := maphash.Bytes(seed, data)
				at := slices.IndexFunc(byHash[hash], func(p piece) bool { return bytes.Equal(p.data, data) })
				if at < 0 {
					at, byHash[hash] = len(byHash[hash]), append(byHash[hash], piece{data, size})
					size += num.RoundUp(len(data), lineBytes)
				}
				byPlace[here] = byHash[hash][at].offset
				mapped.Done(data)
			}
			c.offsets[b] = byPlace[here]
		}
	}
	if size > 0 {
		c.data = make([]byte, size)
	}
	for _, pieces := range byHash {
		for _, p := range pieces {
			copyOnAllCores(c.data[p.offset:], p.data)
			mapped.Done(p.data)
		}
	}
}

// copyOnAllCores is quicker than copy where the destination's pages are new.
func copyOnAllCores(to, from []byte) {
	part := max(num.CeilDiv(len(from), runtime.GOMAXPROCS(0)), 1<<19)
	var all sync.WaitGroup
	for at := part; at < len(from); at += part {
		all.Go(func() { copy(to[at:], from[at:min(at+part, len(from))]) })
	}
	copy(to, from[:min(part, len(from))])
	all.Wait()
}

// lineBytes is a multiple of [ir.ConstantAlignment] that starts each constant on a cache line.
const lineBytes = 128

func laidOut(b *ir.Buffer) []byte {
	if b.Desc().IsRowMajor() {
		return b.Data.Data
	}
	data := make([]byte, b.Bytes())
	b.Desc().Scatter(data, b.Data.Data)
	return data
}
