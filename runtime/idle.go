package runtime

import (
	"errors"
	"slices"
	"sync"
)

// A plan of so many launches keeps the memory of some finished runs, with their launches captured.
const manyLaunches, mostIdle = 8, 4

// idleBindings are those that [Executable.Run] may use again, the most recently used last.
type idleBindings struct {
	mu       sync.Mutex
	bindings []*Binding
	closed   bool
}

// executable returns that of a binding for some run-time sizes, or nil.
func (idle *idleBindings) executable(sizes []int) *Executable {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	if i := idle.find(sizes); i >= 0 {
		return idle.bindings[i].executable
	}
	return nil
}

func (idle *idleBindings) find(sizes []int) int {
	return slices.IndexFunc(idle.bindings, func(b *Binding) bool { return slices.Equal(b.executable.sizes, sizes) })
}

// take returns a binding for some run-time sizes, or nil.
func (idle *idleBindings) take(sizes []int) *Binding {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	i := idle.find(sizes)
	if i < 0 {
		return nil
	}
	b := idle.bindings[i]
	idle.bindings = slices.Delete(idle.bindings, i, i+1)
	return b
}

// keep takes over a binding. It closes that or the oldest, where it has no use for them.
func (idle *idleBindings) keep(b *Binding) error {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	if idle.closed || len(b.executable.launches) < manyLaunches {
		return b.Close()
	}
	idle.bindings = append(idle.bindings, b)
	if len(idle.bindings) <= mostIdle {
		return nil
	}
	oldest := idle.bindings[0]
	idle.bindings = slices.Delete(idle.bindings, 0, 1)
	return oldest.Close()
}

func (idle *idleBindings) close() (err error) {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	for _, b := range idle.bindings {
		err = errors.Join(err, b.Close())
	}
	idle.bindings, idle.closed = nil, true
	return err
}
