package main

import (
	"errors"

	"hipdnn/tensor"
)

var errCacheFull = errors.New("the cache is full; raise -cache")

// sparePage is where the sequences that have ended keep writing, since they stay in the batch.
const sparePage = 0

// pageTable hands the cache's pages to the sequences that need them.
type pageTable struct {
	pages int
	free  []int
	owned [][]int // by each sequence, in order
}

func newPageTable(sequences, pages int) *pageTable {
	t := &pageTable{pages: pages, owned: make([][]int, sequences)}
	for page := sparePage + 1; page < pages; page++ {
		t.free = append(t.free, page)
	}
	return t
}

// reserve makes room for a sequence of some length, and reports whether the table has changed.
func (t *pageTable) reserve(sequence, length int) (changed bool, err error) {
	for len(t.owned[sequence])*pageSize < length {
		if len(t.free) == 0 {
			return changed, errCacheFull
		}
		t.owned[sequence], t.free, changed = append(t.owned[sequence], t.free[0]), t.free[1:], true
	}
	return changed, nil
}

func (t *pageTable) release(sequence int) {
	t.free, t.owned[sequence] = append(t.free, t.owned[sequence]...), nil
}

// rows returns the table for the sequences from one up to another. Entries without a page name the spare one.
func (t *pageTable) rows(from, to int) *tensor.Array {
	entries := make([]int, (to-from)*t.pages)
	for i, owned := range t.owned[from:to] {
		copy(entries[i*t.pages:], owned)
	}
	return tensor.From(tensor.I32, entries, to-from, t.pages)
}
