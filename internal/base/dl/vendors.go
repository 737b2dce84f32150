package dl

import (
	"os"
	"path/filepath"
)

// AMD's libraries.
var (
	HIP = &Library{
		Name: "libamdhip64", Versions: []string{"7", "6"}, Roots: []string{"ROCM_PATH"}, Usual: rocmFolders,
		Remedy: "install ROCm 6 or later, or set ROCM_PATH to it",
	}
	HipRTC = &Library{
		Name: "libhiprtc", Versions: []string{"7", "6"}, Beside: HIP, Roots: []string{"ROCM_PATH"}, Usual: rocmFolders,
		Remedy: "set ROCM_PATH to a ROCm installation, " +
			"or run `make rocm` in a clone of hipdnn to get hipRTC from conda-forge",
	}
	Comgr = &Library{Name: "libamd_comgr", Versions: []string{"3", "2"}, Remedy: "install ROCm's comgr beside hipRTC"}
)

// NVIDIA's libraries. The driver comes with the kernel's module, and lies apart from the toolkit.
var (
	CUDADriver  = &Library{Name: "libcuda", Versions: []string{"1"}, Remedy: "install NVIDIA's driver"}
	CUDARuntime = &Library{Name: "libcudart"}
	NVRTC       = &Library{
		Name: "libnvrtc", Versions: []string{"13", "12", "11.2"}, Beside: CUDARuntime,
		Roots: []string{"CUDA_PATH", "CUDA_HOME"}, Usual: cudaFolders,
		Remedy: "set CUDA_PATH to a CUDA toolkit, or to a conda environment with cuda-nvrtc",
	}
)

// rocmFolders lists where ROCm's installer, conda, AMD's pip packages and `make rocm` put the libraries.
func rocmFolders() []string {
	roots := []string{"/opt/rocm", os.Getenv("CONDA_PREFIX")}
	environments := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	data := os.Getenv("XDG_DATA_HOME")
	if home, err := os.UserHomeDir(); err == nil {
		environments = append(environments, filepath.Join(home, ".local"))
		if data == "" {
			data = filepath.Join(home, ".local", "share")
		}
	}
	for _, folder := range libFolders(environments...) {
		// A folder whose name is no valid pattern has no matches.
		packages, _ := filepath.Glob(filepath.Join(folder, "python3*", "site-packages", "_rocm_sdk_core"))
		roots = append(roots, packages...)
	}
	if data != "" {
		roots = append(roots, filepath.Join(data, "hipdnn", "rocm"))
	}
	return libFolders(roots...)
}

func cudaFolders() []string { return libFolders("/usr/local/cuda", os.Getenv("CONDA_PREFIX")) }
