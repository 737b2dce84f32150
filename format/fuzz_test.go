package format_test

import (
	"crypto/sha256"
	"errors"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"hipdnn/engine/knob"
	"hipdnn/format/graphbin"
	"hipdnn/format/graphjson"
	"hipdnn/format/tensorfile"
	"hipdnn/internal/abi/wire"
	"hipdnn/internal/base/logging"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/graph/graphfile"
	"hipdnn/internal/toolchain/codeobject"
	"hipdnn/ir"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// fuzz requires of a reader that it takes its seeds, and that nothing makes it panic or allocate much. Without -fuzz,
// it tries a fixed series of damaged seeds.
func fuzz(f *testing.F, seeds [][]byte, read func(t *testing.T, data []byte) error) {
	logging.Set(zap.NewNop())
	random := rand.New(rand.NewPCG(1, 1))
	for _, seed := range seeds {
		f.Add(seed)
	}
	for i := 0; i < 300 && flag.Lookup("test.fuzz").Value.String() == ""; i++ {
		damaged := slices.Clone(seeds[i%len(seeds)])
		damaged[random.IntN(len(damaged))] = []byte{byte(random.Uint32()), '0' + byte(random.IntN(10)), 0, 0xff}[i%4]
		f.Add(damaged[:len(damaged)-i%7/6*random.IntN(len(damaged))])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := allocated()
		if err := read(t, data); slices.ContainsFunc(seeds,
			func(seed []byte) bool { return slices.Equal(seed, data) }) {
			require.NoError(t, err)
		}
		require.Less(t, allocated()-before, uint64(200<<20))
	})
}

func files(t testing.TB, names ...string) (all [][]byte) {
	for _, name := range names {
		all = append(all, stored(t, name))
	}
	return all
}

// graphs returns the small workloads and some random graphs, those that a form can hold.
func graphs(t testing.TB, marshal func(*ops.Graph) ([]byte, error)) (all [][]byte) {
	paths, err := filepath.Glob("../testdata/workloads/small/*.json")
	require.NoError(t, err)
	for i, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		workload, err := graphjson.Unmarshal(text)
		require.NoError(t, err)
		for _, g := range []*ops.Graph{workload, testkit.Graphs().Example(i)} {
			if data, err := marshal(g); err == nil && len(data) < 8000 {
				all = append(all, data)
			}
		}
	}
	return all
}

// compiles requires that a graph which has been read is either scheduled or refused.
func compiles(t *testing.T, g *ops.Graph, err error) error {
	if err == nil {
		archs := []string{"gfx942", "gfx1100", "sm_90", "host"}
		_, err = build.Schedule(g, archs[(len(g.Name)+len(g.Tensors))%len(archs)], jit.HIP)
	}
	require.True(t, err == nil || errors.Is(err, ops.ErrInvalid) || errors.Is(err, ops.ErrShape) ||
		errors.Is(err, ops.ErrUnsupported), err)
	return err
}

func FuzzJSONGraph(f *testing.F) {
	fuzz(f, graphs(f, graphjson.Marshal), func(t *testing.T, data []byte) error {
		g, err := graphjson.Unmarshal(data)
		return compiles(t, g, err)
	})
}

func FuzzBinaryGraph(f *testing.F) {
	fuzz(f, graphs(f, graphbin.Marshal), func(t *testing.T, data []byte) error {
		g, err := graphbin.Unmarshal(data)
		return compiles(t, g, err)
	})
}

func FuzzIR(f *testing.F) {
	seeds := graphs(f, func(g *ops.Graph) ([]byte, error) {
		u, err := build.Schedule(g, "gfx942", jit.HIP)
		require.NoError(f, err)
		return []byte(u.Module.String()), nil
	})
	fuzz(f, seeds, func(t *testing.T, data []byte) error {
		m, err := ir.Parse(string(data))
		if err == nil {
			require.NotEmpty(t, m.String())
		}
		return err
	})
}

func FuzzTensors(f *testing.F) {
	narrow, err := tensorfile.Marshal(map[string]*tensor.Array{
		"a": tensor.NewArray(tensor.F6E2M3, 2, 4), "b": tensor.NewArray(tensor.I4, 3),
	})
	require.NoError(f, err)
	fuzz(f, append(files(f, "x.safetensors", "x.npy", "x.npz"), narrow), func(t *testing.T, data []byte) error {
		arrays, err := tensorfile.Unmarshal(data)
		for _, a := range arrays {
			require.True(t, a.Type == 0 || a.Fits(&tensor.Desc{Type: a.Type, Dims: a.Dims}) == nil)
		}
		return err
	})
}

// The checksum is added afterwards, or else nothing would get past it.
func FuzzPlan(f *testing.F) {
	file, err := plan.Unmarshal(stored(f, "gfx942.plan"))
	require.NoError(f, err)
	file.Plans[0].Code, file.Plans[0].Weights = []byte("code"), []plan.Weight{{UID: 9}}
	whole := file.Marshal()
	fuzz(f, [][]byte{whole[:len(whole)-sha256.Size]}, func(_ *testing.T, data []byte) error {
		sum := sha256.Sum256(data)
		file, err := plan.Unmarshal(slices.Concat(data, sum[:]))
		if err == nil {
			_, err = graphfile.FromPlan(file, file.Plans[0])
		}
		return err
	})
}

func unpack(_ *testing.T, data []byte) error {
	objects, err := codeobject.Unpack(data)
	for _, o := range objects {
		_, failure := codeobject.Read(o.Code)
		_, _ = codeobject.SourceLines(o.Code) // of which the seeds have none
		err = errors.Join(err, failure)
	}
	return err
}

func FuzzBundle(f *testing.F) { fuzz(f, files(f, "plain.fatbin", "compressed.fatbin"), unpack) }

func FuzzKpack(f *testing.F) { fuzz(f, files(f, "version1.kpack"), unpack) }

func FuzzCodeObject(f *testing.F) {
	objects, err := codeobject.Unpack(stored(f, "plain.fatbin"))
	require.NoError(f, err)
	fuzz(f, [][]byte{objects[0].Code}, unpack)
}

// Knobs arrive as text, and in three kinds of buffer.
func FuzzKnobs(f *testing.F) {
	u, err := build.New("gfx942", jit.HIP)
	require.NoError(f, err)
	seeds := [][]byte{
		[]byte("hipdnn_go.fusion=0;global.benchmarking=1"), wire.Details(7, "SEVEN", u.Offer()),
		wire.Config(7, knob.Settings{"a": 0.5, "b": "text", build.FusionKnob: int64(1)}),
	}
	fuzz(f, seeds, func(_ *testing.T, data []byte) error {
		typed, errText := knob.Parse(strings.Split(string(data), ";")...)
		offer, errDetails := wire.ReadDetails(data)
		_, sent, errConfig := wire.ReadConfig(data)
		all := knob.Settings{}
		_ = wire.ReadSetting(data, all)
		maps.Copy(all, typed)
		maps.Copy(all, sent)
		_, _ = all.Resolve(append(offer, u.Offer()...))
		if errText == nil || errDetails == nil {
			return nil
		}
		return errConfig
	})
}
