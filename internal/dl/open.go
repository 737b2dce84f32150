package dl

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// dlerror belongs to the thread, so it is read in the same call.
static void* open_library(const char* path, char** error) {
	void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!handle) *error = strdup(dlerror());
	return handle;
}
*/
import "C"

import (
	"fmt"
	"unsafe"
)

// Bind loads a library for the life of the process, and returns the addresses of the named functions.
func Bind(path string, names ...string) ([]unsafe.Pointer, error) {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var message *C.char
	handle := C.open_library(cPath, &message)
	if handle == nil {
		defer C.free(unsafe.Pointer(message))
		return nil, fmt.Errorf("load %s: %s", path, C.GoString(message))
	}
	addresses := make([]unsafe.Pointer, len(names))
	for i, name := range names {
		cName := C.CString(name)
		addresses[i] = C.dlsym(handle, cName)
		C.free(unsafe.Pointer(cName))
		if addresses[i] == nil {
			return nil, fmt.Errorf("load %s: it lacks %s; it may be too old, or another kind of library", path, name)
		}
	}
	return addresses, nil
}
