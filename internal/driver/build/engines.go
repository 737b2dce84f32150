package build

import (
	"hash/fnv"
	"strings"

	"hipdnn/internal/base/logging"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/runtime"
)

// EngineName returns the name of the engine that compiles through a back end.
func EngineName(backend jit.Backend) string { return "HIPDNN_GO_" + strings.ToUpper(string(backend)) }

// EngineID returns the id that hipDNN derives from an engine's name.
func EngineID(name string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	return int64(hash.Sum64())
}

// Preferred returns the back end that a graph asks for, if that serves the architecture, and otherwise the default.
func Preferred(g *ops.Graph, arch string) jit.Backend {
	if g.PreferredEngine != nil && *g.PreferredEngine == EngineID(EngineName(jit.LLVM)) {
		if _, err := New(arch, jit.LLVM); err == nil {
			return jit.LLVM
		}
	}
	return jit.HIP
}

// OpenDevice is [runtime.Open], but the empty name passes over GPUs whose chips are unknown.
func OpenDevice(name string) (*runtime.Device, error) {
	if name == "" {
		for _, d := range runtime.Devices() {
			_, _, err := jit.ParseArch(d.Arch)
			name = d.Name
			if err == nil {
				break
			}
			logging.Warn("hipdnn", "passing over %s: %v", d.Name, err)
		}
	}
	return runtime.Open(name)
}
