package passes

import (
	"cmp"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/target"
)

// replaceInputs makes it safe for each output to lie on the input that it replaces. That is so already if every reader
// of the input comes before the first writer of the output. Otherwise the late readers get a copy of the input.
func replaceInputs(m *ir.Module, _ *target.Chip) {
	for _, output := range m.Buffers {
		input := cmp.Or(output.Replaces, output.MayLieOn)
		if input == nil {
			continue
		}
		firstWriter := slices.IndexFunc(m.Funcs, func(f *ir.Func) bool {
			from, to := f.Copies()
			return len(f.Accesses(ir.OpStore, output)) > 0 && (from != input || to != output)
		})
		if firstWriter < 0 {
			continue
		}
		var lateLoads []*ir.Node
		for i, f := range m.Funcs[firstWriter:] {
			if i > 0 || f.Overwritable()[input] != output {
				lateLoads = append(lateLoads, f.Accesses(ir.OpLoad, input)...)
			}
		}
		if len(lateLoads) == 0 {
			continue
		}
		saved := &ir.Buffer{
			Role: ir.Temp, Name: input.Name, Type: input.Type, Dims: input.Dims, Strides: input.Strides,
			Alignment: tile.VectorBytes, Reason: "it is still read after it has been replaced",
		}
		for _, load := range lateLoads {
			load.Buffer = saved
		}
		save := &ir.Func{Name: m.Funcs[firstWriter].Name, Choices: m.Funcs[firstWriter].Choices}
		save.Store(saved, save.Load(input))
		save.Attribute(0, lateLoads[0].Origin)
		m.Buffers, m.Funcs = append(m.Buffers, saved), slices.Insert(m.Funcs, firstWriter, save)
	}
}
