package tensorfile

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hipdnn/internal/base/limit"
	"hipdnn/internal/base/num"
	"hipdnn/tensor"
)

const npyMagic = "\x93NUMPY"

// The bfloat16 of the package ml_dtypes is saved as two plain bytes.
var descriptions = map[tensor.Type]string{
	tensor.F16: "f2", tensor.F32: "f4", tensor.F64: "f8", tensor.U8: "u1", tensor.I8: "i1", tensor.I32: "i4",
	tensor.I64: "i8", tensor.Bool: "b1", tensor.BF16: "V2",
	tensor.I16: "i2", tensor.U16: "u2", tensor.U32: "u4", tensor.U64: "u8",
}

// The header is a Python dictionary with these keys.
var (
	descrKey = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]*)['"]|\[)`)
	orderKey = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeKey = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

// IsNumPy reports whether data starts as a .npy or .npz file does.
func IsNumPy(data []byte) bool { return bytes.HasPrefix(data, []byte(npyMagic)) || isZip(data) }

// A safetensors header of such a length would be past the limit.
func isZip(data []byte) bool {
	return bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("PK\x05\x06"))
}

// splitNPY returns a file's header and its elements.
func splitNPY(data []byte) (header string, body []byte, err error) {
	const least, longest = 12, 1 << 16
	if len(data) < least || !bytes.HasPrefix(data, []byte(npyMagic)) {
		return "", nil, errors.New("it does not start as a .npy file does")
	}
	start, size := 12, int(binary.LittleEndian.Uint32(data[8:]))
	if version := data[6]; version == 1 {
		start, size = 10, size%longest
	} else if version != 2 && version != 3 {
		return "", nil, fmt.Errorf("it has .npy version %d, and this program reads 1 to 3", version)
	}
	if size > min(longest, len(data)-start) {
		return "", nil, fmt.Errorf("its %d bytes cannot hold a header of %d", len(data), size)
	}
	return string(data[start : start+size]), data[start+size:], nil
}

func readNPY(data []byte) (*tensor.Array, error) {
	header, body, err := splitNPY(data)
	if err != nil {
		return nil, err
	}
	descr := descrKey.FindStringSubmatch(header)
	order := orderKey.FindStringSubmatch(header)
	shape := shapeKey.FindStringSubmatch(header)
	if descr == nil || order == nil || shape == nil {
		return nil, fmt.Errorf("the header needs descr, fortran_order and shape, but is %.100q", header)
	}
	a := &tensor.Array{Type: named(descriptions, descr[2]), Data: body}
	for _, length := range strings.Fields(strings.ReplaceAll(shape[1], ",", " ")) {
		n, err := strconv.Atoi(strings.TrimSuffix(length, "L")) // as Python 2 wrote it
		a.Dims = append(a.Dims, n)
		if err != nil || n < 0 {
			return nil, fmt.Errorf("the shape (%.100s) must list whole numbers", shape[1])
		}
	}
	if a.Type == 0 {
		return a, nil
	} else if err := checkSize(a); err != nil {
		return nil, err
	}
	if descr[1] == ">" {
		a.Data = bytes.Clone(a.Data)
		for element := range slices.Chunk(a.Data, a.Type.Size()) {
			slices.Reverse(element)
		}
	}
	if order[1] == "True" && len(a.Data) > 0 {
		axes := num.Range(0, len(a.Dims))
		slices.Reverse(axes)
		a = (&tensor.Desc{Type: a.Type, Dims: a.Dims, Strides: tensor.Packed(a.Dims, axes...)}).Gather(a.Data)
	}
	return a, nil
}

func readNPZ(data []byte) (map[string]*tensor.Array, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	// An archive that promises more than deflate can give is damaged, or uses its bytes twice.
	const bestRatio = 1032
	room := uint64(min(limit.ExpandedBytes, bestRatio*len(data)))
	for _, f := range archive.File {
		if f.UncompressedSize64 > room {
			return nil, fmt.Errorf("its arrays would expand to more than %d times its size, or to more than %d bytes",
				bestRatio, limit.ExpandedBytes)
		}
		room -= f.UncompressedSize64
	}
	arrays := map[string]*tensor.Array{}
	for _, f := range archive.File {
		name, isArray := strings.CutSuffix(f.Name, ".npy")
		if !isArray || strings.HasPrefix(name, "__MACOSX/") {
			continue
		} else if arrays[name] != nil {
			return nil, fmt.Errorf("it holds tensor %q twice", name)
		}
		if arrays[name], err = readMember(f); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
	}
	if len(arrays) == 0 && len(archive.File) > 0 {
		return nil, errors.New(
			"it is a zip archive without .npy files; save the tensors with numpy.savez or safetensors")
	}
	return arrays, nil
}

func readMember(f *zip.File) (*tensor.Array, error) {
	r, err := f.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(r) // which fails beyond the size that the archive states
	if err != nil {
		return nil, err
	}
	return readNPY(data)
}

// NumPyType returns the type that NumPy's files hold t in: itself, or if NumPy lacks it, one that has all its values.
func NumPyType(t tensor.Type) tensor.Type {
	switch {
	case t == tensor.I4:
		return tensor.I8
	case t == tensor.BF16 || descriptions[t] == "":
		return tensor.F32
	}
	return t
}

// MarshalNPY returns a .npy file that holds the array in its [NumPyType].
func MarshalNPY(a *tensor.Array) ([]byte, error) {
	if !storable(a) {
		return nil, errors.New("it cannot be stored: it needs a type, and data for its dims")
	}
	if wide := NumPyType(a.Type); wide != a.Type {
		a = &tensor.Array{Type: wide, Dims: a.Dims, Data: tensor.From(wide, tensor.Values[float64](a)).Data}
	}
	shape := ""
	for _, n := range a.Dims {
		shape += strconv.Itoa(n) + ","
	}
	const start, granule = 10, 64
	header := fmt.Sprintf("{'descr': '<%s', 'fortran_order': False, 'shape': (%s), }", descriptions[a.Type], shape)
	header += strings.Repeat(" ", -(start+len(header)+1)&(granule-1)) + "\n"
	return slices.Concat(binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(header))),
		[]byte(header), a.Data), nil
}

// MarshalNPZ returns a .npz file that holds the arrays, each as [MarshalNPY] has it.
func MarshalNPZ(arrays map[string]*tensor.Array) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		data, errArray := MarshalNPY(arrays[name])
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy"})
		if err = cmp.Or(errArray, err); err == nil {
			_, err = w.Write(data)
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}
