package rtc

import (
	"context"
	"errors"
)

// Job is one call of a GPU's compiler.
type Job struct {
	Library string // the path of hipRTC or NVRTC
	// The library's functions start with Prefix, and Prefix+"Get"+Product gives the result, where Product is Code,
	// CUBIN or PTX. Without a prefix, the source is LLVM IR for Chip, which the comgr beside the library compiles.
	Prefix, Product, Chip string
	Source                string
	Options               []string
	// TempDir is where a worker's compiler keeps its files, so that they can be removed after it is killed.
	TempDir string
}

type reply struct {
	Code  []byte
	Error string
}

func (j *Job) here() (r reply) {
	var err error
	var library *Comgr
	if j.Prefix != "" {
		r.Code, err = compile(j.Library, j.Prefix, j.Product, j.Source, j.Options)
	} else if library, err = OpenComgr(j.Library); err == nil {
		r.Code, err = library.build(j.Chip, j.Source, j.Options)
	}
	if err != nil {
		r.Error = err.Error()
	}
	return r
}

// Run returns the code, or returns as soon as the context ends. A compiler in this process cannot be stopped, and then
// runs on unheeded.
func (j Job) Run(ctx context.Context) ([]byte, error) {
	done := make(chan reply, 1)
	if Isolated() {
		done <- j.apart(ctx)
	} else {
		go func() { done <- j.here() }()
	}
	select {
	case r := <-done:
		if r.Error == "" {
			return r.Code, nil
		} else if ctx.Err() == nil {
			return nil, errors.New(r.Error)
		}
	case <-ctx.Done():
	}
	return nil, ctx.Err()
}
