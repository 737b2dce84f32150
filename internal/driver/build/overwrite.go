package build

import (
	"maps"

	"hipdnn/ir"
	"hipdnn/ir/kernel"
)

// sharing is an input and an output that may have one buffer.
type sharing struct{ input, output *ir.Buffer }

// overwrites returns the pairs that one function uses, and that may share a buffer in each of its variants.
func overwrites(m *ir.Module) map[sharing]bool {
	pairs, allowed := map[sharing]bool{}, make([]map[sharing]bool, len(m.Funcs))
	for i, f := range m.Funcs {
		allowed[i] = map[sharing]bool{}
		for in, out := range f.Overwritable() {
			pair := sharing{in.Root(), out.Root()}
			pairs[pair], allowed[i][pair] = true, true
		}
	}
	for i, f := range m.Funcs {
		uses := func(b *ir.Buffer) bool { return len(f.Accesses(ir.OpLoad, b))+len(f.Accesses(ir.OpStore, b)) > 0 }
		maps.DeleteFunc(pairs, func(p sharing, _ bool) bool {
			return !allowed[i][p] && uses(p.input) && uses(p.output)
		})
	}
	return pairs
}

// markAliases tells the printers which of a kernel's pointers must not be declared restrict.
func markAliases(k *kernel.Kernel, f *ir.Func) {
	for in, out := range f.Overwritable() {
		for _, param := range k.Params {
			param.MayAlias = param.MayAlias || param.Buffer == in || param.Buffer == out
		}
	}
}
