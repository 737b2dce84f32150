package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hipdnn"
	"hipdnn/format/tensorfile"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

const (
	embeddingName    = "model.embed_tokens.weight"
	mergedProjection = "qkv_proj"
	// A layer with 4-bit weights has these two in place of its weight.
	codesSuffix, scalesSuffix = ".codes", ".scales"
)

// weights is a checkpoint in which the projections to queries, keys and values are one, so that one GEMM does all
// three.
type weights struct {
	*tensorfile.Checkpoint
	tiedHead bool
}

// parts returns the checkpoint's tensors whose rows make up one of ours.
func (w weights) parts(name string) []string {
	before, after, merged := strings.Cut(name, mergedProjection)
	switch {
	case merged:
		return []string{before + "q_proj" + after, before + "k_proj" + after, before + "v_proj" + after}
	case name == "lm_head.weight" && w.tiedHead:
		return []string{embeddingName}
	}
	return []string{name}
}

func (w weights) Has(name string) bool { return slices.ContainsFunc(w.parts(name), w.Checkpoint.Has) }

func (w weights) Read(name string) (whole *tensor.Array, err error) {
	for _, partName := range w.parts(name) {
		part, err := w.Checkpoint.Read(partName)
		switch {
		case err != nil:
			return nil, err
		case len(part.Dims) == 0:
			return nil, fmt.Errorf("the weight %q has no dims", partName)
		case whole == nil:
			whole = part
		case part.Type != whole.Type || !slices.Equal(part.Dims[1:], whole.Dims[1:]):
			return nil, fmt.Errorf("the weight %q is %s, and so does not fit the other projections",
				partName, tensor.Shape(part.Type, part.Dims))
		default:
			whole.Dims[0], whole.Data = whole.Dims[0]+part.Dims[0], append(whole.Data, part.Data...)
		}
	}
	return whole, nil
}

// load puts the weights that a program takes into a session.
func (m *model) load(ctx context.Context, session *runtime.Session, program *hipdnn.Program) (err error) {
	quantizers := map[string]*hipdnn.Program{} // by the shape that each takes
	defer func() {
		for _, quantizer := range quantizers {
			err = errors.Join(err, quantizer.Close())
		}
	}()
	for _, t := range program.Plan().Tensors {
		if strings.HasSuffix(t.Name, ".weight") && !m.weights.Has(t.Name) {
			return fmt.Errorf("the checkpoint lacks the weight %q", m.weights.parts(t.Name)[0])
		}
		layer, isQuantized := strings.CutSuffix(t.Name, codesSuffix)
		if !isQuantized {
			continue
		}
		w, err := m.weights.Read(layer + ".weight")
		if err != nil {
			return err
		}
		shape := tensor.Shape(w.Type, w.Dims)
		if !slices.Equal(w.Dims, t.Dims) {
			return fmt.Errorf("the weight of %s is %s, but must have dims %v", layer, shape, t.Dims)
		}
		if quantizers[shape] == nil {
			quantizers[shape], err = hipdnn.Compile(ctx, m.quantizer(w), hipdnn.WithDevice(program.Device().Name))
			if err != nil {
				return err
			}
		}
		if _, err := session.Run(quantizers[shape].Executable, map[string]*tensor.Array{"wide": w}); err != nil {
			return err
		}
		if err := errors.Join(session.Rename("codes", t.Name),
			session.Rename("scales", layer+scalesSuffix)); err != nil {
			return err
		}
	}
	return errors.Join(session.Delete("wide"), session.Load(program.Executable, m.weights))
}

// quantizer rounds a matrix like w to 4 bits, with a scale for each block of a row.
func (m *model) quantizer(w *tensor.Array) *ops.Graph {
	g := ops.NewGraph("quantize")
	codes, scales := ops.Quantize(g.Input("wide", w.Type, w.Dims...), scaleBlock, tensor.I4, m.kind)
	g.Output("codes", codes)
	g.Output("scales", scales)
	return g
}
