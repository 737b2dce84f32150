package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"hipdnn"
	"hipdnn/format/tensorfile"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

type arrays = map[string]*tensor.Array

// generator is two programs over one session, which holds the weights, the cache and the sampler's state.
type generator struct {
	*model
	prompt, step *hipdnn.Program
	session      *runtime.Session
}

func newGenerator(ctx context.Context, o options, batch int) (_ *generator, err error) {
	const mostCacheTokens = 1 << 24
	m := &model{fourBit: o.fourBit, topK: o.topK, pages: 1 + (o.cacheTokens+pageSize-1)/pageSize}
	if m.kind, err = tensor.ParseType(o.precision); err != nil || !m.kind.IsHalf() && m.kind != tensor.F32 {
		return nil, fmt.Errorf("the type %q is not bf16, f16 or f32", o.precision)
	}
	if o.cacheTokens < 1 || o.cacheTokens > mostCacheTokens {
		return nil, fmt.Errorf("the cache must hold from 1 to %d tokens", mostCacheTokens)
	}
	if m.config, err = readConfig(o.folder); err != nil {
		return nil, err
	}
	checkpoint, err := tensorfile.OpenCheckpoint(o.folder)
	if err != nil {
		return nil, err
	}
	defer checkpoint.Close()
	m.weights = weights{checkpoint, m.TiedHead}

	g := &generator{model: m}
	if err := g.start(ctx, o, batch); err != nil {
		return nil, errors.Join(err, g.close())
	}
	return g, nil
}

// start compiles both programs at once, and fills the session.
func (g *generator) start(ctx context.Context, o options, batch int) error {
	var compiles errgroup.Group
	compiles.Go(func() (err error) {
		g.prompt, err = hipdnn.Compile(ctx, g.promptGraph(), hipdnn.WithDevice(o.device))
		return err
	})
	compiles.Go(func() (err error) {
		g.step, err = hipdnn.Compile(ctx, g.stepGraph(batch), hipdnn.WithDevice(o.device))
		return err
	})
	if err := compiles.Wait(); err != nil {
		return err
	}
	s := runtime.NewSession(g.step.Device())
	g.session = s
	for layer := range g.Layers {
		keys, values := cacheNames(layer)
		if err := errors.Join(s.Zero(keys, g.kind, g.cacheDims()...),
			s.Zero(values, g.kind, g.cacheDims()...)); err != nil {
			return err
		}
	}
	return errors.Join(
		s.Set("temperature", tensor.From(tensor.F32, []float64{o.temperature})),
		s.Set("top_p", tensor.From(tensor.F32, []float64{o.topP})),
		s.Set("seed", tensor.From(tensor.I64, []int64{o.seed})),
		s.Zero("draws", tensor.I64, 1),
		g.load(ctx, s, g.step),
	)
}

func (g *generator) close() error {
	var err error
	if g.session != nil {
		err = g.session.Close()
	}
	return errors.Join(err, g.prompt.Close(), g.step.Close())
}

// generate continues a prompt for each sequence of the batch, and calls emit with every new token. A sequence ends with
// one of the model's end tokens, or after so many.
func (g *generator) generate(ctx context.Context, prompts [][]int, count int, emit func(sequence, token int)) error {
	batch := len(prompts)
	table, tokens, positions, ended := newPageTable(batch, g.pages), make([]int, batch), make([]int, batch),
		make([]bool, batch)
	for i, prompt := range prompts {
		var err error
		if tokens[i], err = g.readPrompt(ctx, table, i, prompt); err != nil {
			return err
		}
		positions[i] = len(prompt)
	}
	// The device moves the tokens and the positions on by itself. It is only told of a change to the page table.
	changed := true
	for n := range count {
		for i, token := range tokens {
			if !ended[i] && slices.Contains(g.EndTokens, token) {
				table.release(i)
				ended[i], positions[i], changed = true, 0, true
			} else if !ended[i] {
				emit(i, token)
			}
		}
		if n == count-1 || !slices.Contains(ended, false) || ctx.Err() != nil {
			break
		}
		for i := range batch {
			if !ended[i] {
				grew, err := table.reserve(i, positions[i]+1)
				if err != nil {
					return err
				}
				changed = changed || grew
			}
		}
		var inputs arrays
		if changed {
			inputs = arrays{"tokens": column(tokens), "positions": column(positions), "pages": table.rows(0, batch)}
		}
		outputs, err := g.session.Run(g.step.Executable, inputs, "next_tokens")
		if err != nil {
			return err
		}
		tokens, changed = tensor.Values[int](outputs["next_tokens"]), false
		for i := range positions {
			positions[i]++
		}
	}
	return ctx.Err()
}

func column(values []int) *tensor.Array { return tensor.From(tensor.I32, values, len(values), 1) }

// readPrompt fills a sequence's part of the cache, a chunk at a time, and returns its first new token.
func (g *generator) readPrompt(ctx context.Context, table *pageTable, sequence int, prompt []int) (int, error) {
	if len(prompt) == 0 {
		return 0, fmt.Errorf("prompt %d has no token", sequence+1)
	}
	if _, err := table.reserve(sequence, len(prompt)); err != nil {
		return 0, err
	}
	var outputs arrays
	for start := 0; start < len(prompt); start += chunkTokens {
		chunk := prompt[start:min(start+chunkTokens, len(prompt))]
		var err error
		outputs, err = g.session.Run(g.prompt.Executable, arrays{
			"prompt": tensor.From(tensor.I32, chunk, 1, len(chunk)), "prompt_start": column([]int{start}),
			"prompt_pages": table.rows(sequence, sequence+1),
		}, "first_token")
		if err := errors.Join(err, ctx.Err()); err != nil {
			return 0, err
		}
	}
	return int(outputs["first_token"].Integer(0)), nil
}
