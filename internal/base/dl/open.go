package dl

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// dlerror belongs to the thread, so it is read in the same call.
static void* open_library(const char* path, char** error) {
	void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!handle) *error = strdup(dlerror());
	return handle;
}

static const char* locate(const char* soname) {
	struct link_map* map;
	void* handle = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
	return handle && !dlinfo(handle, RTLD_DI_LINKMAP, &map) ? map->l_name : NULL;
}

static int list_file(struct dl_phdr_info* info, size_t size, void* out) {
	fwrite(info->dlpi_name, 1, strlen(info->dlpi_name) + 1, out);
	return 0;
}

// loaded_files returns their names, each ended by a NUL, for the caller to free.
static char* loaded_files(size_t* size) {
	char* names = NULL;
	FILE* out = open_memstream(&names, size);
	if (out) dl_iterate_phdr(list_file, out), fclose(out);
	return names;
}
*/
import "C"

import (
	"fmt"
	"strings"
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

// locate has the dynamic linker load a library by its soname. It returns the file, or the empty path.
func locate(soname string) string {
	name := C.CString(soname)
	defer C.free(unsafe.Pointer(name))
	return C.GoString(C.locate(name))
}

// loadedFiles lists the shared libraries of the process, in the order in which they were loaded.
func loadedFiles() []string {
	var size C.size_t
	names := C.loaded_files(&size)
	defer C.free(unsafe.Pointer(names))
	return strings.Split(C.GoStringN(names, C.int(size)), "\x00")
}
