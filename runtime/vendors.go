package runtime

// #include <stdlib.h>
// #include "driver.h"
import "C"

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"go.uber.org/zap"

	"hipdnn/internal/base/dl"
	"hipdnn/internal/base/logging"
)

// vendor is one symbol table for the driver interface.
type vendor struct {
	name       string
	library    *dl.Library
	signs      []*dl.Library // any of which shows that a process uses this vendor's GPUs
	symbols    string        // in the order of the fields in driver.h, with a dash for one that it lacks
	attributes attributes
	release    func(version int) string

	once    sync.Once
	ours    atomic.Bool // this package loaded the library, and not the process before it
	driver  Driver
	devices []*Device
}

// attributes holds a vendor's numbers for what can be asked of a device, or 0 for what cannot.
type attributes struct {
	major, minor, computeUnits, xcds, cacheBytes, clockKHz C.int
}

var vendors = []*vendor{
	{
		name: "hip", library: dl.HIP, signs: []*dl.Library{dl.HIP},
		symbols: `hipInit hipDrvGetErrorString hipRuntimeGetVersion hipGetDeviceCount hipDeviceGet hipDeviceGetName
			hipDeviceGetAttribute hipDeviceTotalMem hipGetDevice hipDevicePrimaryCtxRetain hipCtxGetCurrent
			hipCtxSetCurrent hipMalloc hipFree hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync hipMemsetD8Async
			hipModuleLoadData hipModuleUnload hipModuleGetFunction hipModuleLaunchKernel hipStreamSynchronize
			hipEventCreateWithFlags hipEventDestroy hipEventRecord hipEventElapsedTime hipGraphCreate
			hipGraphAddKernelNode hipGraphDestroy hipGraphInstantiateWithFlags hipGraphLaunch hipGraphExecDestroy
			hipGetDevicePropertiesR0600 hipStreamGetDevice`,
		attributes: attributes{major: 23, minor: 61, computeUnits: 63, xcds: 10018, cacheBytes: 19, clockKHz: 5},
		release:    func(version int) string { return fmt.Sprintf("%d.%d", version/10_000_000, version/100_000%100) },
	},
	{
		name: "cuda", library: dl.CUDADriver, signs: []*dl.Library{dl.CUDADriver, dl.CUDARuntime},
		symbols: `cuInit cuGetErrorString cuDriverGetVersion cuDeviceGetCount cuDeviceGet cuDeviceGetName
			cuDeviceGetAttribute cuDeviceTotalMem_v2 cuCtxGetDevice cuDevicePrimaryCtxRetain cuCtxGetCurrent
			cuCtxSetCurrent cuMemAlloc_v2 cuMemFree_v2 cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2
			cuMemsetD8Async cuModuleLoadData cuModuleUnload cuModuleGetFunction cuLaunchKernel cuStreamSynchronize
			cuEventCreate cuEventDestroy_v2 cuEventRecord cuEventElapsedTime cuGraphCreate cuGraphAddKernelNode
			cuGraphDestroy cuGraphInstantiateWithFlags cuGraphLaunch cuGraphExecDestroy
			- - cuStreamGetCtx cuFuncSetAttribute`,
		attributes: attributes{major: 75, minor: 76, computeUnits: 16, cacheBytes: 38, clockKHz: 13},
		release:    func(version int) string { return fmt.Sprintf("%d.%d", version/1000, version/10%100) },
	},
}

// Driver describes a vendor's runtime library.
type Driver struct {
	Name          string // hip or cuda
	Path, Version string // empty if it is not installed
	Err           error  // why it offers no GPU
}

// Drivers loads each vendor's runtime, and describes it.
func Drivers() []Driver {
	var all []Driver
	for _, v := range vendors {
		_, _ = v.list() // the description has the error
		all = append(all, v.driver)
	}
	return all
}

// inUse reports whether the process had loaded the vendor's runtime before this package needed it.
func (v *vendor) inUse() bool {
	return !v.ours.Load() && slices.ContainsFunc(v.signs, func(l *dl.Library) bool { return l.Loaded() != "" })
}

// list loads the driver the first time, and returns its devices.
func (v *vendor) list() ([]*Device, error) {
	v.once.Do(func() {
		v.driver.Name = v.name
		v.driver.Err = v.load()
		if v.driver.Err != nil {
			logging.Printf(zap.DebugLevel, "runtime", "no %s device: %v", v.name, v.driver.Err)
		}
	})
	return v.devices, v.driver.Err
}

func (v *vendor) load() error {
	v.ours.Store(!v.inUse())
	path, err := v.library.Find()
	if err != nil {
		v.ours.Store(false)
		return err
	}
	api, err := v.bind(path)
	if err != nil {
		return err
	}
	var count, version C.int
	err = check("start the driver", C.drv_start(api, &count, &version))
	v.driver.Path, v.driver.Version = path, v.release(int(version))
	if err != nil {
		return err
	}
	if count == 0 {
		return errors.New("the driver sees no GPU")
	}
	for ordinal := range count {
		d, err := v.describe(api, ordinal)
		if err != nil {
			return err
		}
		v.devices = append(v.devices, d)
	}
	return nil
}

// bind fills a table of the driver's functions, which lasts as long as the process.
func (v *vendor) bind(path string) (*C.driver, error) {
	api := (*C.driver)(C.calloc(1, C.sizeof_driver))
	symbols := strings.Fields(v.symbols)
	table := unsafe.Slice((*unsafe.Pointer)(unsafe.Pointer(api)), len(symbols))
	for i, symbol := range symbols {
		if symbol == "-" {
			continue
		}
		found, err := dl.Bind(path, symbol)
		if err != nil {
			return nil, err
		}
		table[i] = found[0]
	}
	if newer, err := dl.Bind(path, "cuTensorMapEncodeTiled", "cuTensorMapEncodeIm2col"); err == nil {
		api.encode_tensor_map.tiled, api.encode_tensor_map.im2col = (*[0]byte)(newer[0]), (*[0]byte)(newer[1])
	}
	if newer, err := dl.Bind(path, "cuLaunchKernelEx", "cuGraphAddDependencies_v2"); err == nil {
		api.launch_with, api.graph_add_edges = (*[0]byte)(newer[0]), (*[0]byte)(newer[1])
	}
	return api, nil
}

// On RDNA, HIP counts workgroup processors, each of which is a pair of compute units.
var countsPairs = regexp.MustCompile(`^gfx1(0|1|20)`)

func (v *vendor) describe(api *C.driver, ordinal C.int) (*Device, error) {
	var info C.device_info
	if err := check("describe a GPU", C.drv_describe(api, ordinal, &info)); err != nil {
		return nil, err
	}
	ask := func(attribute C.int) int {
		if attribute == 0 {
			return 0
		}
		return int(C.drv_attribute(api, ordinal, attribute))
	}
	const kilo = 1000
	a := v.attributes
	d := &Device{
		Name: fmt.Sprintf("%s:%d", v.name, ordinal), Model: C.GoString(&info.name[0]), Arch: C.GoString(&info.arch[0]),
		MemoryBytes: int(info.memory), ComputeUnits: ask(a.computeUnits), XCDs: ask(a.xcds),
		CacheBytes: ask(a.cacheBytes),
		ClockHz:    kilo * ask(a.clockKHz), vendor: v, c: C.device{api: api},
	}
	logging.Printf(zap.InfoLevel, "runtime", "HIP Device Information: {Device: %d, Name: %s, Global Mem: %d bytes, "+
		"Compute Capability: %d.%d, MultiProcessor Count: %d, Clock Rate: %d kHz}",
		ordinal, d.Model, d.MemoryBytes, ask(a.major), ask(a.minor), d.ComputeUnits, d.ClockHz/kilo)
	if d.Arch == "" {
		d.Arch = fmt.Sprintf("sm_%d%d", ask(a.major), ask(a.minor))
	}
	if countsPairs.MatchString(d.Arch) {
		d.ComputeUnits *= 2
	}
	d.open = sync.OnceValue(func() error {
		c := d.c
		err := check("open "+d.Name, C.drv_open(&c, ordinal))
		d.c = c
		return err
	})
	return d, nil
}

// check turns the result of a drv_ function into an error.
func check(doing string, message *C.char) error {
	if message == nil {
		return nil
	}
	return fmt.Errorf("%s: %s", doing, C.GoString(message))
}
