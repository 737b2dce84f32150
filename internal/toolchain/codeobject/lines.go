package codeobject

import (
	"bytes"
	"debug/dwarf"
	"debug/elf"
)

// SourceLines reads the line tables of an AMD code object. It maps the address of each word of code to its
// line in the kernel's own body, or to the line of the call that it was inlined from.
func SourceLines(object []byte) (map[uint64]int, error) {
	f, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	data, err := f.DWARF()
	if err != nil {
		return nil, err
	}
	lines := map[uint64]int{}
	mark := func(from, to uint64, line int) {
		for at := from; at < to; at += 4 {
			lines[at] = line
		}
	}
	for r := data.Reader(); ; {
		entry, err := r.Next()
		if entry == nil {
			return lines, err
		}
		switch entry.Tag {
		case dwarf.TagCompileUnit:
			table, err := data.LineReader(entry)
			if table == nil {
				return nil, err
			}
			for last, next := (dwarf.LineEntry{EndSequence: true}),
				(dwarf.LineEntry{}); table.Next(&next) == nil; last = next {
				if !last.EndSequence {
					mark(last.Address, next.Address, last.Line)
				}
			}
		case dwarf.TagInlinedSubroutine:
			ranges, err := data.Ranges(entry)
			if err != nil {
				return nil, err
			}
			line, _ := entry.Val(dwarf.AttrCallLine).(int64)
			for _, span := range ranges {
				mark(span[0], span[1], int(line))
			}
			r.SkipChildren()
		}
	}
}
