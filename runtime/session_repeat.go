package runtime

import (
	"errors"
	"fmt"

	"hipdnn/plan"
	"hipdnn/tensor"
)

// Repeat is so many calls of [Session.Run], of which only the first has inputs. It waits only after the last, so the
// device never waits for the host between them. It returns what each has fetched.
//
// A [tensor.ErrIndex] comes with the outputs of the runs before the one that met it. The later ones have run too.
func (s *Session) Repeat(
	e *Executable, count int, inputs map[string]*tensor.Array, fetch ...string,
) (outputs []map[string]*tensor.Array, err error) {
	if count < 0 {
		return nil, fmt.Errorf("%w: a program cannot run %d times", ErrBuffer, count)
	}
	err = s.locked(func() error {
		var runs []queuedRun
		var refusal error
		for ; len(runs) < count; inputs = nil {
			run, err := s.queueAndPost(e, inputs, fetch)
			if err != nil {
				refusal = err
				break
			}
			runs = append(runs, run)
		}
		if err := errors.Join(s.outbox.deliver(s.device), s.device.Sync(0)); err != nil {
			return err
		}
		for _, run := range runs {
			fetched, err := run.results()
			if err != nil {
				return err
			}
			outputs = append(outputs, fetched)
		}
		return refusal
	})
	return outputs, err
}

// queuedRun holds what the host will get of one run, once the outbox has delivered it.
type queuedRun struct {
	plan    *plan.Plan
	strays  [][]byte // of each index check
	fetched map[string][]byte
}

func (s *Session) queueAndPost(e *Executable, inputs map[string]*tensor.Array, fetch []string) (queuedRun, error) {
	b, swapped, err := s.queue(e, inputs, fetch)
	if err != nil {
		return queuedRun{}, err
	}
	s.swap(swapped)
	run := queuedRun{plan: b.Plan(), fetched: map[string][]byte{}}
	for _, c := range run.plan.IndexChecks {
		stray := make([]byte, strayBytes)
		run.strays = append(run.strays, stray)
		err = errors.Join(err, s.outbox.post(s.device, stray, b.Workspace.Slice(c.Offset, strayBytes)))
	}
	for _, name := range fetch {
		position := run.plan.Position(name, true)
		run.fetched[name] = make([]byte, run.plan.Tensors[position].Bytes())
		err = errors.Join(err, s.outbox.post(s.device, run.fetched[name], b.Buffers[position]))
	}
	return run, err
}

func (run queuedRun) results() (map[string]*tensor.Array, error) {
	for i, c := range run.plan.IndexChecks {
		if err := strayError(c, run.strays[i]); err != nil {
			return nil, err
		}
	}
	outputs := map[string]*tensor.Array{}
	for name, data := range run.fetched {
		outputs[name] = run.plan.Tensors[run.plan.Position(name, true)].Gather(data)
	}
	return outputs, nil
}

// outbox collects small results on the device, before later runs overwrite them, and downloads them together.
type outbox struct {
	resident
	waiting [][]byte // where each goes
	used    int
}

const outboxBytes = 1 << 20

// post has data filled from the start of a buffer, as that is after the work queued so far. It may do so only at the
// next deliver.
func (o *outbox) post(d *Device, data []byte, from Buffer) error {
	if o.used+len(data) > outboxBytes {
		return errors.Join(o.deliver(d), d.Download(data, from))
	}
	if err := o.reserve(d, outboxBytes); err != nil {
		return err
	}
	if err := d.copyWithin(o.memory.Slice(o.used, len(data)), from); err != nil {
		return err
	}
	o.waiting, o.used = append(o.waiting, data), o.used+len(data)
	return nil
}

func (o *outbox) deliver(d *Device) error {
	waiting, all := o.waiting, make([]byte, o.used)
	o.waiting, o.used = nil, 0
	if len(all) == 0 {
		return nil
	}
	if err := d.Download(all, o.memory.Buffer); err != nil {
		return err
	}
	for _, data := range waiting {
		all = all[copy(data, all):]
	}
	return nil
}
