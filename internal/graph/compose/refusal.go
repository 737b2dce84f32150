package compose

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// ErrBug is the error for a fault of a front end, which no model should be able to cause.
var ErrBug = errors.New("a bug in the importer; please report it with the model")

// refusal carries an error out of a front end's depths, to [Catch].
type refusal struct{ error }

// Refuse stops building, with an error that wraps one of package ops. [Catch] returns it.
func Refuse(kind error, format string, args ...any) {
	panic(refusal{fmt.Errorf("%w: "+format, append([]any{kind}, spelt(args)...)...)})
}

// Need refuses an invalid model.
func Need(holds bool, format string, args ...any) {
	if !holds {
		Refuse(ops.ErrInvalid, format, args...)
	}
}

func must[T any](result T, err error) T {
	if err != nil {
		panic(refusal{err})
	}
	return result
}

// Catch turns a refusal into an error that says where it arose. Any other panic is our own bug.
func Catch(err *error, where func() string) {
	switch r := recover().(type) {
	case nil:
		return
	case refusal:
		*err = r.error
	default:
		*err = fmt.Errorf("%w: %v\n%s", ErrBug, r, debug.Stack())
	}
	if where != nil && where() != "" {
		*err = fmt.Errorf("%s: %w", where(), *err)
	}
}

// unlocated drops the line of this package that a graph adds to its first error.
func unlocated(err error) error { return cmp.Or(errors.Unwrap(err), err) }

// spelling is a dim that prints as its expression, whatever the verb.
type spelling int

func (s spelling) Format(to fmt.State, _ rune) { fmt.Fprint(to, dim.String(int(s))) }

// spelt makes the run-time sizes among a message's arguments readable.
func spelt(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		switch v := arg.(type) {
		case int:
			if dim.IsSymbolic(v) {
				args[i] = spelling(v)
			}
		case []int:
			args[i] = dim.Exprs(v)
		case [][]int:
			lists := make([][]index.Dim, len(v))
			for j, list := range v {
				lists[j] = dim.Exprs(list)
			}
			args[i] = lists
		}
	}
	return args
}
