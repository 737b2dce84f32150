package runtime

// #include <stdlib.h>
// #include "driver.h"
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"go.uber.org/zap"

	"hipdnn/internal/dl"
	"hipdnn/internal/logging"
)

// vendor is one symbol table for the driver interface.
type vendor struct {
	name       string
	library    dl.Spec
	symbols    string   // in the order of the fields in driver.h
	attributes [4]C.int // its numbers for major, minor, compute units and clock

	once    sync.Once
	devices []*Device
	err     error
}

var vendors = []*vendor{
	{
		name:    "hip",
		library: dl.Spec{Name: "libamdhip64.so", Roots: dl.ROCm, Remedy: "install ROCm 6 or later, or set ROCM_PATH to it"},
		symbols: `hipInit hipDrvGetErrorString hipGetDeviceCount hipDeviceGet hipDeviceGetName hipDeviceGetAttribute
			hipDeviceTotalMem hipDevicePrimaryCtxRetain hipCtxSetCurrent hipMalloc hipFree hipMemcpyHtoD hipMemcpyDtoH
			hipMemsetD8Async hipModuleLoadData hipModuleUnload hipModuleGetFunction hipFuncSetAttribute
			hipModuleLaunchKernel hipStreamSynchronize hipEventCreateWithFlags hipEventDestroy hipEventRecord
			hipEventElapsedTime hipStreamCreateWithFlags hipStreamDestroy hipStreamBeginCapture hipStreamEndCapture
			hipGraphDestroy hipGraphInstantiateWithFlags hipGraphLaunch hipGraphExecDestroy hipGetDevice hipGetDevicePropertiesR0600`,
		attributes: [4]C.int{23, 61, 63, 5},
	},
	{
		name:    "cuda",
		library: dl.Spec{Name: "libcuda.so", Remedy: "install NVIDIA's driver"},
		symbols: `cuInit cuGetErrorString cuDeviceGetCount cuDeviceGet cuDeviceGetName cuDeviceGetAttribute
			cuDeviceTotalMem_v2 cuDevicePrimaryCtxRetain cuCtxSetCurrent cuMemAlloc_v2 cuMemFree_v2 cuMemcpyHtoD_v2 cuMemcpyDtoH_v2
			cuMemsetD8Async cuModuleLoadData cuModuleUnload cuModuleGetFunction cuFuncSetAttribute
			cuLaunchKernel cuStreamSynchronize cuEventCreate cuEventDestroy_v2 cuEventRecord
			cuEventElapsedTime cuStreamCreate cuStreamDestroy_v2 cuStreamBeginCapture_v2 cuStreamEndCapture
			cuGraphDestroy cuGraphInstantiateWithFlags cuGraphLaunch cuGraphExecDestroy cuCtxGetDevice`,
		attributes: [4]C.int{75, 76, 16, 13},
	},
}

// list loads the driver the first time, and returns its devices.
func (v *vendor) list() ([]*Device, error) {
	v.once.Do(func() {
		if v.err = v.load(); v.err != nil {
			logging.Printf(zap.DebugLevel, "runtime", "no %s device: %v", v.name, v.err)
		}
	})
	return v.devices, v.err
}

func (v *vendor) load() error {
	path, err := v.library.Find()
	if err != nil {
		return err
	}
	addresses, err := dl.Bind(path, strings.Fields(v.symbols)...)
	if err != nil {
		return err
	}
	api := (*C.driver)(C.calloc(1, C.sizeof_driver))
	copy(unsafe.Slice((*unsafe.Pointer)(unsafe.Pointer(api)), len(addresses)), addresses)
	if newer, err := dl.Bind(path, "cuTensorMapEncodeTiled"); err == nil {
		api.encode_boxes = (*[0]byte)(newer[0])
	}
	var count C.int
	if err := check("start the driver", C.drv_count(api, &count)); err != nil {
		return err
	}
	if count == 0 {
		return errors.New("the driver sees no GPU")
	}
	for i := range count {
		var info C.device_info
		attributes := v.attributes
		if err := check("describe a GPU", C.drv_describe(api, i, &attributes[0], &info)); err != nil {
			return err
		}
		d := &Device{
			Name: fmt.Sprintf("%s:%d", v.name, i), Model: C.GoString(&info.name[0]), Arch: C.GoString(&info.arch[0]),
			MemoryBytes: int(info.memory), c: C.device{api: api},
		}
		if d.Arch == "" {
			d.Arch = fmt.Sprintf("sm_%d%d", info.major, info.minor)
		}
		d.open = sync.OnceValue(func() error {
			c := d.c
			err := check("open "+d.Name, C.drv_open(&c, i))
			d.c = c
			return err
		})
		v.devices = append(v.devices, d)
		logging.Printf(zap.InfoLevel, "runtime", "HIP Device Information: {Device: %d, Name: %s, Global Mem: %d bytes, "+
			"Compute Capability: %d.%d, MultiProcessor Count: %d, Clock Rate: %d kHz}", i, d.Model, info.memory, info.major, info.minor, info.units, info.clock_khz)
	}
	return nil
}

// check turns the result of a drv_ function into an error.
func check(doing string, message *C.char) error {
	if message == nil {
		return nil
	}
	return fmt.Errorf("%s: %s", doing, C.GoString(message))
}
