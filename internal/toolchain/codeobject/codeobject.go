// Package codeobject finds AMD code objects and NVIDIA cubins in files, and reads their kernels.
package codeobject

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"strings"

	"hipdnn/internal/base/container"
	"hipdnn/internal/base/num"
)

// Kernel is a kernel's machine code, and the resources that the compiler gave it.
type Kernel struct {
	Name         string `msgpack:".name"`
	VGPRs        int    `msgpack:".vgpr_count"` // for each lane, accumulators included
	SGPRs        int    `msgpack:".sgpr_count"`
	LDSBytes     int    `msgpack:".group_segment_fixed_size"`
	ScratchBytes int    `msgpack:".private_segment_fixed_size"`
	MaxThreads   int    `msgpack:".max_flat_workgroup_size"`
	Address      uint64 `msgpack:"-"`
	Code         []byte `msgpack:"-"`
}

// Read returns the kernels by name. Code for a CPU has none.
func Read(object []byte) (map[string]*Kernel, error) {
	kernels, err := read(object)
	if err != nil {
		return nil, fmt.Errorf("read the code object: %w", err)
	}
	return kernels, nil
}

func read(object []byte) (map[string]*Kernel, error) {
	f, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	kernels := map[string]*Kernel{}
	if f.Machine != elf.EM_AMDGPU && f.Machine != elf.EM_CUDA {
		return kernels, nil
	}
	symbols, err := f.Symbols()
	if errors.Is(err, elf.ErrNoSymbols) { // it is stripped
		symbols, err = f.DynamicSymbols()
	}
	if err != nil {
		return nil, err
	}
	if f.Machine == elf.EM_CUDA {
		readNVIDIA(section(f, ".nv.info"), symbols, kernels)
		return kernels, nil
	}
	note, err := readNote(f)
	if err != nil {
		return nil, err
	}
	for _, k := range note.Kernels {
		kernels[k.Name] = &k
	}
	text := section(f, ".text")
	for _, s := range symbols {
		if k := kernels[s.Name]; k != nil && text != nil {
			start := s.Value - f.Section(".text").Addr
			if start > uint64(len(text)) || s.Size > uint64(len(text))-start {
				continue
			}
			k.Address, k.Code = s.Value, text[start:start+s.Size]
			if s.Size == 0 && len(kernels) == 1 { // assembly that was written by hand may give no size
				k.Code = text[start:]
			}
		}
	}
	return kernels, nil
}

// section returns a section's bytes, or nil if it is missing or cut short.
func section(f *elf.File, name string) []byte {
	if s := f.Section(name); s != nil {
		if data, err := s.Data(); err == nil {
			return data
		}
	}
	return nil
}

// note is what LLVM's AMDGPU documentation calls NT_AMDGPU_METADATA.
type note struct {
	Target  string   `msgpack:"amdhsa.target"`
	Kernels []Kernel `msgpack:"amdhsa.kernels"`
}

func (n note) arch() string {
	_, id, _ := strings.Cut(n.Target, "--")
	return id
}

func readNote(f *elf.File) (n note, err error) {
	const header, metadata = 12, 32
	for notes := section(f, ".note"); len(notes) >= header; {
		word := func(i int) int { return int(binary.LittleEndian.Uint32(notes[4*i:])) }
		start := header + num.RoundUp(word(0), 4)
		end := start + word(1)
		if end > len(notes) {
			break
		}
		if word(2) == metadata {
			err = container.UnmarshalMsgpack(notes[start:end], &n)
			return n, err
		}
		notes = notes[min(num.RoundUp(end, 4), len(notes)):]
	}
	return n, errors.New("it has no kernel metadata")
}

// readNVIDIA decodes the records of a cubin: a format, an attribute, a length, and for the two that
// matter here, a symbol's number and a value.
func readNVIDIA(info []byte, symbols []elf.Symbol, kernels map[string]*Kernel) {
	const sized, frameSize, registers = 4, 0x11, 0x2f
	for len(info) >= 4 {
		length := 0
		if info[0] == sized {
			length = min(int(binary.LittleEndian.Uint16(info[2:])), len(info)-4)
		}
		if attribute := info[1]; length == 8 && (attribute == frameSize || attribute == registers) {
			symbol, value := int(binary.LittleEndian.Uint32(info[4:]))-1, int(binary.LittleEndian.Uint32(info[8:]))
			if symbol >= 0 && symbol < len(symbols) {
				name := symbols[symbol].Name
				if kernels[name] == nil {
					kernels[name] = &Kernel{Name: name}
				}
				if attribute == frameSize {
					kernels[name].ScratchBytes = value
				} else {
					kernels[name].VGPRs = value
				}
			}
		}
		info = info[4+length:]
	}
}

// ReadAll is [Read] for the code objects of one plan.
func ReadAll(modules [][]byte) (map[string]*Kernel, error) {
	all := map[string]*Kernel{}
	for _, code := range modules {
		kernels, err := Read(code)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, kernels)
	}
	return all, nil
}
