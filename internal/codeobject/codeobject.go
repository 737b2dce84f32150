// Package codeobject reads the kernels of an AMD code object or an NVIDIA cubin.
package codeobject

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"

	"hipdnn/internal/num"
)

// Kernel is a kernel's machine code, and the resources that the compiler gave it.
type Kernel struct {
	Name         string `msgpack:".name"`
	VGPRs        int    `msgpack:".vgpr_count"` // for each lane, accumulators included
	SGPRs        int    `msgpack:".sgpr_count"`
	LDSBytes     int    `msgpack:".group_segment_fixed_size"`
	ScratchBytes int    `msgpack:".private_segment_fixed_size"`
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
	if err != nil {
		return nil, err
	}
	if f.Machine == elf.EM_CUDA {
		readNVIDIA(section(f, ".nv.info"), symbols, kernels)
		return kernels, nil
	}
	if err := readAMD(section(f, ".note"), kernels); err != nil {
		return nil, err
	}
	text := section(f, ".text")
	for _, s := range symbols {
		if k := kernels[s.Name]; k != nil && text != nil {
			if start := s.Value - f.Section(".text").Addr; start <= uint64(len(text)) && s.Size <= uint64(len(text))-start {
				k.Code = text[start : start+s.Size]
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

// readAMD decodes the note that LLVM's AMDGPU documentation calls NT_AMDGPU_METADATA.
func readAMD(notes []byte, kernels map[string]*Kernel) error {
	const header, metadata = 12, 32
	for len(notes) >= header {
		word := func(i int) int { return int(binary.LittleEndian.Uint32(notes[4*i:])) }
		start := header + num.RoundUp(word(0), 4)
		end := start + word(1)
		if end > len(notes) {
			break
		}
		if word(2) == metadata {
			var note struct {
				Kernels []Kernel `msgpack:"amdhsa.kernels"`
			}
			err := msgpack.Unmarshal(notes[start:end], &note)
			for _, k := range note.Kernels {
				kernels[k.Name] = &k
			}
			return err
		}
		notes = notes[min(num.RoundUp(end, 4), len(notes)):]
	}
	return errors.New("it has no kernel metadata")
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
				*map[byte]*int{frameSize: &kernels[name].ScratchBytes, registers: &kernels[name].VGPRs}[attribute] = value
			}
		}
		info = info[4+length:]
	}
}
