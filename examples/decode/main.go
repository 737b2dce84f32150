// Decode runs attention for one new token at a time, over keys and values that lie in the pages of a shared cache.
// The lengths and the page table are data, so one compiled program serves every step.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"slices"

	"hipdnn"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor"
)

const (
	sequences, heads, headSize = 2, 4, 64 // the heads share one of keys and values
	pages, pageSize, entries   = 8, 4, 3
	rowBytes                   = 2 * headSize
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func filled(value float64, dims ...int) *tensor.Array {
	a := tensor.NewArray(tensor.F16, dims...)
	for i := range a.Len() {
		a.Set(i, value)
	}
	return a
}

func graph() *ops.Graph {
	g := ops.NewGraph("decode")
	table := g.Input("table", tensor.I32, sequences, entries)
	g.Output("o", ops.Apply(&ops.AttentionOp{
		Q:      g.Input("q", tensor.F16, sequences, heads, 1, headSize),
		K:      g.Input("k", tensor.F16, pages, 1, pageSize, headSize),
		V:      g.Input("v", tensor.F16, pages, 1, pageSize, headSize),
		PagesK: table, PagesV: table, LengthsKV: g.Input("lengths", tensor.I32, sequences),
	}).O)
	return g
}

func run(ctx context.Context) error {
	program, err := hipdnn.Compile(ctx, graph())
	if err != nil {
		return err
	}
	defer program.Close()

	// Slots that no token has filled may hold anything.
	table := make([]int, sequences*entries)
	lengths := make([]int, sequences)
	unused := filled(math.NaN(), pages, 1, pageSize, headSize)
	bound, err := program.Bind(map[string]*tensor.Array{
		"q": filled(1, sequences, heads, 1, headSize), "k": unused, "v": unused,
		"table": tensor.From(tensor.I32, table, sequences, entries), "lengths": tensor.From(tensor.I32, lengths),
	})
	if err != nil {
		return err
	}
	defer bound.Close()
	write := func(name string, offset int, a *tensor.Array) error {
		i := slices.IndexFunc(program.Plan().Tensors, func(t plan.Tensor) bool { return t.Name == name })
		return program.Device().Upload(bound.Buffers[i].Slice(offset, len(a.Data)), a.Data)
	}

	free := pages
	for step := range 6 {
		// The second sequence joins late. All keys are alike, so each output is the mean of its sequence's values.
		for s := range min(1+step/3, sequences) {
			entry, slot := &table[s*entries+lengths[s]/pageSize], lengths[s]%pageSize
			lengths[s]++
			if slot == 0 {
				free--
				*entry = free
			}
			at := (*entry*pageSize + slot) * rowBytes
			err = errors.Join(err, write("k", at, filled(0.5, headSize)),
				write("v", at, filled(float64(10*s+step), headSize)))
		}
		err = errors.Join(err, write("table", 0, tensor.From(tensor.I32, table)),
			write("lengths", 0, tensor.From(tensor.I32, lengths)), bound.Execute(0))
		outputs, failure := bound.Outputs(0)
		if err = errors.Join(err, failure); err != nil {
			return err
		}
		fmt.Println(lengths, outputs["o"].At(0), outputs["o"].At(heads*headSize))
	}
	return nil
}
