package hipdnn

import (
	"context"
	"time"
)

// runCancellable returns what work returns. If ctx ends and work takes more than a moment to notice, it returns ctx's
// error and leaves work to end by itself, so work must share nothing that the caller goes on to use. A panic reaches
// the caller.
func runCancellable[T any](ctx context.Context, work func() (T, error)) (none T, _ error) {
	const moment = 250 * time.Millisecond
	if err := ctx.Err(); err != nil {
		return none, err
	} else if ctx.Done() == nil {
		return work()
	}
	var result T
	var err error
	ended := make(chan any, 1)
	go func() {
		defer func() { ended <- recover() }()
		result, err = work()
	}()
	var panicked any
	select {
	case panicked = <-ended:
	case <-ctx.Done():
		select {
		case panicked = <-ended:
		case <-time.After(moment):
			return none, ctx.Err()
		}
	}
	if panicked != nil {
		panic(panicked)
	}
	return result, err
}
