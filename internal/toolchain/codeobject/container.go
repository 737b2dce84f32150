package codeobject

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"

	"hipdnn/format/bundle"
	"hipdnn/format/kpack"
	"hipdnn/internal/base/container"
)

// Object is a code object that was found in a file.
type Object struct {
	Within string // which bundle or binary of the file holds it
	Arch   string
	Code   []byte
}

// IsContainer reports whether data starts as something that [Unpack] reads.
func IsContainer(data []byte) bool {
	return bundle.Is(data) || kpack.Is(data) || bytes.HasPrefix(data, []byte(elf.ELFMAG))
}

// Unpack returns the code objects in an offload bundle, a kpack archive, or an ELF file that is one or holds a fat
// binary.
func Unpack(data []byte) (objects []Object, err error) {
	switch {
	case bundle.Is(data):
		return unpackBundles(data)
	case kpack.Is(data):
		archive, err := kpack.Unmarshal(data)
		if err != nil {
			return nil, err
		}
		for _, e := range archive.Entries {
			objects = append(objects, Object{e.Binary, e.Arch, e.Code})
		}
		return objects, nil
	}
	f, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("the ELF file, of %d bytes, is truncated or altered: %w", len(data), err)
	}
	if f.Machine == elf.EM_AMDGPU || f.Machine == elf.EM_CUDA {
		note, _ := readNote(f) // Read reports a bad one
		return []Object{{Arch: note.arch(), Code: data}}, nil
	}
	var marker kpack.Marker
	fat := section(f, ".hip_fatbin")
	if ref := section(f, ".rocm_kpack_ref"); !bundle.Is(fat) && container.UnmarshalMsgpack(ref, &marker) == nil {
		return nil, fmt.Errorf("its device code is external, as %q in the kpack files %q; inspect those",
			marker.Binary, marker.SearchPaths)
	}
	if fat == nil {
		return nil, errors.New("it is an ELF file for " + f.Machine.String() +
			" without a whole .hip_fatbin section, so it holds no device code")
	}
	return unpackBundles(fat)
}

func unpackBundles(data []byte) (objects []Object, err error) {
	bundles, err := bundle.Unmarshal(data)
	for i, entries := range bundles {
		for _, e := range entries {
			if len(e.Code) > 0 {
				objects = append(objects, Object{fmt.Sprint("bundle ", i), e.Arch(), e.Code})
			}
		}
	}
	return objects, err
}
