package main

import (
	"cmp"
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
	m := &model{
		fourBit: o.fourBit, topK: o.topK, pages: 1 + (o.cacheTokens+pageSize-1)/pageSize,
		chunkTokens: min(o.chunkTokens, o.cacheTokens),
	}
	if m.kind, err = tensor.ParseType(o.precision); err != nil || !m.kind.IsHalf() && m.kind != tensor.F32 {
		return nil, fmt.Errorf("the type %q is not bf16, f16 or f32", o.precision)
	}
	if o.cacheTokens < 1 || o.cacheTokens > mostCacheTokens {
		return nil, fmt.Errorf("the cache must hold from 1 to %d tokens", mostCacheTokens)
	}
	if o.chunkTokens < 1 {
		return nil, errors.New("a chunk must have at least one token")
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

// start fills the session while the program for prompts, which takes longer, still compiles.
func (g *generator) start(ctx context.Context, o options, batch int) error {
	var prompt errgroup.Group
	prompt.Go(func() (err error) {
		g.prompt, err = hipdnn.Compile(ctx, g.promptGraph(), hipdnn.WithDevice(o.device))
		return err
	})
	return cmp.Or(g.startSession(ctx, o, batch), prompt.Wait())
}

func (g *generator) startSession(ctx context.Context, o options, batch int) (err error) {
	if g.step, err = hipdnn.Compile(ctx, g.stepGraph(batch), hipdnn.WithDevice(o.device)); err != nil {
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

// burst is how many steps the device takes without waiting for the host. It may take that many too many.
const burst = 16

// sequences is where each one of a batch stands.
type sequences struct {
	table             *pageTable
	tokens, positions []int // the last token, which is not in the cache yet, and its place
	ended             []bool
	// changed says that the device must be told. It moves the tokens and the positions on by itself.
	changed bool
}

// generate continues a prompt for each sequence of the batch, and calls emit with every new token. A sequence ends with
// one of the model's end tokens, or after so many.
func (g *generator) generate(ctx context.Context, prompts [][]int, count int, emit func(sequence, token int)) error {
	batch := len(prompts)
	s := &sequences{table: newPageTable(batch, g.pages), ended: make([]bool, batch), changed: true}
	for i, prompt := range prompts {
		token, err := g.readPrompt(ctx, s.table, i, prompt)
		if err != nil {
			return err
		}
		s.tokens, s.positions = append(s.tokens, token), append(s.positions, len(prompt))
	}
	for steps := [][]int{s.tokens}; count > 0; {
		for _, tokens := range steps {
			s.take(tokens, g.EndTokens, emit)
		}
		count -= len(steps)
		if count == 0 || !slices.Contains(s.ended, false) || ctx.Err() != nil {
			break
		}
		var err error
		if steps, err = g.decode(s, min(count, burst)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// take hands on the tokens of one step, and ends the sequences that have drawn an end token.
func (s *sequences) take(tokens, endTokens []int, emit func(sequence, token int)) {
	for i, token := range tokens {
		if !s.ended[i] && slices.Contains(endTokens, token) {
			s.table.release(i)
			s.ended[i], s.changed = true, true
		} else if !s.ended[i] {
			emit(i, token)
		}
	}
}

// decode takes so many steps, and returns the tokens of each. Where pages are scarce it takes one step, so that
// the cache is never full on account of steps after a sequence's end.
func (g *generator) decode(s *sequences, count int) (steps [][]int, err error) {
	if len(s.table.free) < len(s.positions) {
		count = 1
	}
	for i, position := range s.positions {
		if s.ended[i] {
			s.positions[i] = 0
			continue
		}
		grew, err := s.table.reserve(i, position+count)
		if err != nil {
			return nil, err
		}
		s.changed = s.changed || grew
	}
	var inputs arrays
	if s.changed {
		inputs = arrays{
			"tokens": column(s.tokens), "positions": column(s.positions), "pages": s.table.rows(0, len(s.tokens)),
		}
	}
	runs, err := g.session.Repeat(g.step.Executable, count, inputs, "next_tokens")
	for _, outputs := range runs {
		s.tokens = tensor.Values[int](outputs["next_tokens"])
		steps = append(steps, s.tokens)
	}
	for i := range s.positions {
		s.positions[i] += len(steps)
	}
	s.changed = false
	return steps, err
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
	for start := 0; start < len(prompt); start += g.chunkTokens {
		chunk := prompt[start:min(start+g.chunkTokens, len(prompt))]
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
