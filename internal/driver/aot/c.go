package aot

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"

	"hipdnn/format/kpack"
	"hipdnn/internal/base/ident"
	"hipdnn/internal/base/targetid"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

// cEntry is a plan, with where its code lies in the bundle and in its archive.
type cEntry struct {
	*plan.Plan
	Archive                     string
	BundleOffset, ArchiveOffset int
	Hash                        uint64 // 64-bit FNV-1a of the code

	// Numbers is the plan, or among run-time sizes its template. Then there are these too:
	Numbers  *plan.Plan
	AllSteps []plan.Step
	Bytes    []int // the formula of each tensor's size
}

// Family returns how the names of a generic target's processors begin.
func (e cEntry) Family() []string { return targetid.Stems(e.Arch) }

// Row spells the span and the pitch of an argument that counts a ragged tensor's rows, and zeros for any other.
func (e cEntry) Row(a plan.Arg) string {
	var span, pitch int
	if a.Rows {
		span, pitch = e.Tensors[a.Tensor].Row()
	}
	return fmt.Sprint(span, ", ", pitch)
}

// C returns a header, a source file, a CMake fragment, and the archives that a build with external code reads.
// Nothing is compressed, so that the source needs no library.
func (p *Package) C() ([]File, error) {
	p = &Package{File: p.File, Name: p.Name}
	fatbin, err := p.Fatbin()
	if err != nil {
		return nil, err
	}
	files, err := p.Kpack()
	if err != nil {
		return nil, err
	}
	var entries []cEntry
	mostSteps := 0
	for i, one := range p.Plans {
		hash := fnv.New64a()
		hash.Write(one.Code)
		entry := cEntry{
			Plan: one, Archive: files[i].Name, BundleOffset: bytes.Index(fatbin[0].Data, one.Code),
			ArchiveOffset: bytes.Index(files[i].Data, one.Code), Hash: hash.Sum64(), Numbers: one,
		}
		if len(one.Dims) > 0 {
			entry.Numbers = one.Template()
			entry.AllSteps, entry.Bytes = one.StepsWithBytes()
		}
		entries, mostSteps = append(entries, entry), max(mostSteps, len(entry.AllSteps))
	}
	pattern := p.Name + "_@GFXARCH@.kpack"
	marker, err := msgpack.Marshal(kpack.Marker{
		Binary: p.Name, SearchPaths: []string{pattern, ".kpack/" + pattern, "../.kpack/" + pattern},
	})
	if err != nil {
		return nil, err
	}
	data := map[string]any{
		"Name": p.Name, "Archs": strings.Join(p.Archs(), ", "), "Entries": entries, "Bundle": fatbin[0].Data,
		"Marker": marker, "Arguments": runtime.ArgumentsHeader, "Constants": p.Plans[0].Constants,
		"Dims": p.sizes(func(key string) string { return ident.Stem(key, "dim") + "_size" }), "MostSteps": mostSteps,
		"Ports": p.ports(func(key string) string { return ident.Stem(key, "tensor") + "_data" }),
	}
	for _, extension := range []string{".h", ".c", ".cmake"} {
		text, err := render("library"+extension, data)
		if err != nil {
			return nil, err
		}
		files = append(files, File{Name: p.Name + extension, Data: text})
	}
	return files, nil
}

// cType returns the C type in which callers pass elements. Narrower floats are their bits.
func cType(t tensor.Type) string {
	switch t {
	case tensor.F32:
		return "float"
	case tensor.F64:
		return "double"
	case tensor.I8, tensor.I16, tensor.I32, tensor.I64:
		return fmt.Sprintf("int%d_t", t.Bits())
	default:
	}
	return fmt.Sprintf("uint%d_t", 8*t.Size())
}

// cScalar returns the C type in which callers pass a scalar by value.
func cScalar(t tensor.Type) string {
	if t.Size() == 8 {
		return cType(t)
	}
	return cType(t.Carrier())
}

func cList(items []int) string {
	return strings.NewReplacer("[", "{", " ", ", ", "]", "}").Replace(fmt.Sprint(items))
}

// cBytes spells the elements of an array.
func cBytes(data []byte) string {
	var out strings.Builder
	for i, b := range data {
		if i%32 == 0 {
			out.WriteString("\n  ")
		}
		fmt.Fprintf(&out, "%d,", b)
	}
	return out.String() + "\n"
}

// cString quotes any text for C. Whatever is not plain becomes an octal escape, which cannot run into what follows.
func cString(text string) string {
	var quoted strings.Builder
	for _, c := range []byte(text) {
		if c < utf8.RuneSelf &&
			(unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c)) || strings.IndexByte(" _./-:", c) >= 0) {
			quoted.WriteByte(c)
		} else {
			fmt.Fprintf(&quoted, `\%03o`, c)
		}
	}
	return `"` + quoted.String() + `"`
}
