package plan

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func sample(archs ...string) *File {
	f := &File{Graph: []byte("{}")}
	for _, arch := range archs {
		f.Plans = append(f.Plans, &Plan{
			Name: "g", Arch: arch, WorkspaceBytes: 1 << 33, Code: []byte("code for " + arch),
			Tensors: []Tensor{
				{
					Desc: tensor.Desc{
						Name: "x", Type: tensor.BF16, Dims: []int{2, 3}, Strides: []int{8, 1}, Alignment: 16,
					},
				},
				{
					Desc: tensor.Desc{
						UID: -7, Name: "y", Type: tensor.Bool, Dims: []int{1}, Strides: []int{0}, Alignment: 1,
					}, Output: true,
				},
			},
			Launches: []Launch{
				{
					Kernel: "k", Blocks: 9, Threads: 64, SharedBytes: 32,
					Args: []Arg{{}, {Tensor: Workspace, Offset: 256}, {Tensor: 1}}, BytesMoved: 13, FLOPs: 6,
				},
			},
		})
	}
	return f
}

// The stored file stands for every one that a release has written. Never regenerate it.
func TestVersion1StillOpens(t *testing.T) {
	want := sample("gfx942:xnack-", "host")
	want.EarlierMeanings = true
	data, err := os.ReadFile("testdata/version1.plan")
	require.NoError(t, err)
	for _, file := range [][]byte{data, want.Marshal()} {
		got, err := Unmarshal(file)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestAPlanRemembersTF32AndAtomics(t *testing.T) {
	want := sample("gfx942", "host")
	want.Plans[0].TF32, want.Plans[1].Atomics = true, true
	got, err := Unmarshal(want.Marshal())
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestVersion2StillOpens(t *testing.T) {
	want := sample("gfx942", "host")
	want.EarlierMeanings = true
	for _, p := range want.Plans {
		p.Constants, p.Launches[0].Args[1] = []byte("weights"), Arg{Tensor: Constants, Offset: 3}
		p.Tensors = append(p.Tensors, Tensor{
			Desc: tensor.Desc{Type: tensor.F16, Dims: []int{1}, Strides: []int{0}, Alignment: 2}, ByValue: true,
			Default: new(0.5),
		})
	}
	data, err := os.ReadFile("testdata/version2.plan")
	require.NoError(t, err)
	for _, file := range [][]byte{data, want.Marshal()} {
		got, err := Unmarshal(file)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, 1, bytes.Count(file, []byte("weights")))
	}
}

func model() *File {
	f := sample("gfx942", "gfx942", "host", "host")
	for i, p := range f.Plans {
		p.Constants = []byte("weights")
		p.Weights = []Weight{{UID: 5, Offset: 3}}
		p.Launches[0].Args[1] = Arg{Tensor: Constants, Offset: 3}
		p.MoreCode, p.Launches[0].Module = [][]byte{[]byte("more code")}, 1
		if i%2 == 1 {
			p.Graph, p.Tensors[0].Dims = []byte("larger"), []int{4, 3}
		}
	}
	return f
}

func TestVersion3StillOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/version3.plan")
	require.NoError(t, err)
	want := model()
	want.EarlierMeanings = true
	var written bytes.Buffer
	_, err = want.WriteTo(&written)
	require.NoError(t, err)
	for _, file := range [][]byte{data, written.Bytes()} {
		got, err := Unmarshal(file)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, 1, bytes.Count(file, []byte("weights")))
		assert.Equal(t, 1, bytes.Count(file, []byte("larger")))
	}
	for at := range data {
		altered := slices.Clone(data)
		altered[at] ^= 0x81
		for _, damaged := range [][]byte{data[:at], altered} {
			_, err := Unmarshal(damaged)
			require.ErrorIs(t, err, ErrFormat)
		}
	}
}

func ragged() *File {
	f := sample("gfx90a")
	p := f.Plans[0]
	indices := func(name string, count int) Tensor {
		return Tensor{
			Desc: tensor.Desc{Name: name, Type: tensor.I32, Dims: []int{count}, Strides: []int{1}, Alignment: 4},
		}
	}
	p.Tensors = append(p.Tensors, indices("offsets", 3), indices("lengths", 2), Tensor{
		Desc: tensor.Desc{
			Name: "rows", Type: tensor.F16, Dims: []int{2, 1, 4}, Strides: []int{4, 4, 1}, Alignment: 2,
		},
		Ragged: "offsets", RaggedMultiplier: 1, RaggedLengths: []string{"lengths"},
	})
	p.RoundsHalves, p.Launches[0].Args[1] = true, Arg{Tensor: 4, Rows: true}
	return f
}

func TestVersion4StillOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/version4.plan")
	require.NoError(t, err)
	for _, file := range [][]byte{data, ragged().Marshal()} {
		got, err := Unmarshal(file)
		require.NoError(t, err)
		assert.Equal(t, ragged(), got)
	}
}

func stateful() *File {
	f := sample("gfx942")
	p := f.Plans[0]
	next := p.Tensors[0]
	next.Name, next.Output, next.Replaces = "next x", true, "x"
	p.Tensors = append(p.Tensors, next)
	p.Launches = append(p.Launches,
		Launch{Kernel: "c", Blocks: 1, Threads: 64, Args: []Arg{{}, {Tensor: 2}}, Copy: true})
	p.IndexChecks = []IndexCheck{{Node: "append", Length: 3, Offset: 8, IsStart: true}}
	return f
}

func TestVersion6StillOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/version6.plan")
	require.NoError(t, err)
	for _, file := range [][]byte{data, stateful().Marshal()} {
		got, err := Unmarshal(file)
		require.NoError(t, err)
		assert.Equal(t, stateful(), got)
	}
	for want, damage := range map[string]func(p *Plan){
		`cannot replace "y"`: func(p *Plan) { p.Tensors[2].Replaces = "y" },
		`cannot replace "x"`: func(p *Plan) { p.Tensors[2].Dims = []int{1, 3} },
		"is called a copy":   func(p *Plan) { p.Launches[0].Copy = true },
	} {
		f := stateful()
		damage(f.Plans[0])
		_, err := Unmarshal(f.Marshal())
		assert.ErrorContains(t, err, want)
	}
}

func dependent() *File {
	f := stateful()
	f.Plans[0].Launches[1].Dependent = true
	return f
}

func TestVersion7StillOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/version7.plan")
	require.NoError(t, err)
	got, err := Unmarshal(data)
	require.NoError(t, err)
	assert.Equal(t, dependent(), got)
}

func gathering() *File {
	f := dependent()
	p := f.Plans[0]
	p.ShortensSums = true
	p.Launches[0].Args[0].TensorMap = &tensor.TMADescriptor{
		Dims: []int{64, 9, 2}, Strides: []int{2, 128, 1152}, Box: []int{64, 128, 1},
		Lower: []int{-1}, Upper: []int{-2}, Steps: []int{2},
	}
	return f
}

func TestVersion8StillOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/version8.plan")
	require.NoError(t, err)
	got, err := Unmarshal(data)
	require.NoError(t, err)
	assert.Equal(t, gathering(), got)
	assert.Equal(t, data, gathering().Marshal())

	damaged := gathering()
	damaged.Plans[0].Launches[0].Args[0].TensorMap.Steps = []int{1, 1, 1, 1}
	_, err = Unmarshal(damaged.Marshal())
	assert.ErrorIs(t, err, ErrFormat)
}

func TestFlatcReadsItWithTheSchema(t *testing.T) {
	dir := t.TempDir()
	testkit.Run(t, ".", testkit.Tool(t, "flatc"), "--json", "--strict-json", "-o", dir, "plan.fbs", "--",
		"testdata/version1.plan")
	text, err := os.ReadFile(filepath.Join(dir, "version1.json"))
	require.NoError(t, err)
	for _, want := range []string{
		`"version": 1`, `"arch": "gfx942:xnack-"`, `"workspace_bytes": 8589934592`, `"uid": -7`, `"offset": 256`,
		`"bytes_moved": 13`, `"output": true`,
	} {
		assert.Contains(t, string(text), want)
	}
}

func TestDamageIsRefused(t *testing.T) {
	data := sample("gfx942", "host").Marshal()
	for at := range data {
		altered := slices.Clone(data)
		altered[at] ^= 0x81
		for _, damaged := range [][]byte{data[:at], altered} {
			_, err := Unmarshal(damaged)
			require.ErrorIs(t, err, ErrFormat)
		}
		// With a fresh checksum it may pass, but must not panic.
		body := altered[:len(data)-sha256.Size]
		sum := sha256.Sum256(body)
		require.NotPanics(t, func() { _, _ = Unmarshal(slices.Concat(body, sum[:])) })
	}
	_, err := Unmarshal(data[:len(data)-1])
	assert.ErrorContains(t, err, `truncated or altered`)
	assert.ErrorContains(t, err, `name code for ["gfx942" "host"]`)
	_, err = Unmarshal(slices.Concat(sample("gfx942").pieces(9)...))
	assert.ErrorContains(t, err, `format version 9, and this program reads versions 1 to 8`)

	outside := sample("host")
	outside.Plans[0].Launches[0].Args[0].Tensor = 2
	_, err = Unmarshal(outside.Marshal())
	assert.ErrorContains(t, err, "an argument that is not in the plan")
}

func TestForPicksTheEntryThatFits(t *testing.T) {
	f := sample("gfx90a:xnack+", "gfx942", "gfx942:xnack-", "host", "host:gfx1100")
	for device, want := range map[string]string{
		"gfx942:sramecc+:xnack-": "gfx942:xnack-", "gfx942:sramecc+:xnack+": "gfx942", "gfx90a:xnack+": "gfx90a:xnack+",
		"host": "host", "host:gfx1100": "host:gfx1100",
	} {
		p, err := f.For(device)
		require.NoError(t, err)
		assert.Equal(t, want, p.Arch)
	}
	for _, device := range []string{"gfx90a:xnack-", "gfx1100", "host:gfx942", "sm_90"} {
		_, err := f.For(device)
		assert.ErrorIs(t, err, ErrNoEntry)
		assert.ErrorContains(t, err, "the file holds gfx90a:xnack+, gfx942,")
	}
}
