package kernel

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// This file lets a kernel start while the one before it still runs. See "Programmatic Dependent Launch and
// Synchronization" in the CUDA C++ Programming Guide.

// LaunchDependents is griddepcontrol.launch_dependents. The next kernel may start once every workgroup has passed it.
type LaunchDependents struct{}

// GridDependencyWait is griddepcontrol.wait. It blocks until the kernel before has ended, and its stores can be read.
type GridDependencyWait struct{}

func (*LaunchDependents) stmt()   {}
func (*GridDependencyWait) stmt() {}

// MakeDependent makes the kernel wait for the one before it, as late as it can: just before it uses memory that a
// launch writes. Until then it can set up, and load weights. Every thread waits before it ends, so that the end of a
// kernel also tells of all the earlier ones. With launchesNext the next kernel may start after that wait, and otherwise
// as this one's workgroups end. Any earlier, a chain of waiting kernels takes the compute units from the one that runs.
func (k *Kernel) MakeDependent(launchesNext bool) {
	changing := map[string]bool{}
	for _, m := range k.Params {
		if role := m.Buffer.Role; role == ir.Temp || role == ir.Output {
			// A compiler may move a load through a restrict pointer to before the wait.
			changing[m.Name], m.MayAlias = true, true
		}
	}
	wait := []Stmt{&GridDependencyWait{}}
	if launchesNext {
		wait = append(wait, &LaunchDependents{})
	}
	body, waits := waitBeforeUse(k.Body, changing, wait)
	if !waits {
		body = append(body, &GridDependencyWait{})
	}
	k.Dependent, k.Body = true, body
}

// waitBeforeUse returns statements with waits among them, and whether every thread that runs them passes one.
func waitBeforeUse(body []Stmt, changing map[string]bool, wait []Stmt) (_ []Stmt, waits bool) {
	for i, s := range body {
		if !usesAny(s, changing) {
			continue
		}
		if branch, ok := s.(*If); ok && !usesAny(branch.Guard, changing) {
			branch.Body, _ = waitBeforeUse(branch.Body, changing, wait)
			continue
		}
		return slices.Insert(body, i, wait...), true
	}
	return body, false
}

func usesAny(part any, names map[string]bool) (uses bool) {
	note := func(name string) { uses = uses || names[name] }
	inspect(part, func(e index.Expr) { e.Tables(note) }, func(m *Memory) { note(m.Name) })
	return uses
}
