// Package rtc calls hipRTC and NVRTC, which have the same interface, and comgr.
package rtc

/*
#include <stdlib.h>

// The order is that of the names in compile.
typedef struct {
	int (*create)(void** program, const char* source, const char* name, int headers,
		const char** texts, const char** names);
	int (*compile)(void* program, int count, const char** options);
	int (*destroy)(void** program);
	int (*log_size)(void* program, size_t* size);
	int (*log)(void* program, char* text);
	int (*code_size)(void* program, size_t* size);
	int (*code)(void* program, char* code);
} rtc;

// compile returns a status, and the code if that is 0 or else the log, for the caller to free.
static int compile(rtc api, const char* source, int count, const char** options, char** out, size_t* size) {
	void* program;
	int status = api.create(&program, source, "kernels.hip", 0, NULL, NULL);
	if (status) return status;
	status = api.compile(program, count, options);
	int failed = (status ? api.log_size : api.code_size)(program, size);
	if (!failed) failed = !(*out = calloc(*size + 1, 1)) || (status ? api.log : api.code)(program, *out);
	if (failed) *size = 0;
	api.destroy(&program);
	return status ? status : failed;
}
*/
import "C"

import (
	"fmt"
	"strings"
	"unsafe"

	"hipdnn/internal/base/dl"
)

func compile(path, prefix, product, source string, options []string) ([]byte, error) {
	var api C.rtc
	err := bind(unsafe.Pointer(&api), path, prefix,
		"CreateProgram", "CompileProgram", "DestroyProgram", "GetProgramLogSize", "GetProgramLog", "Get"+product+"Size",
		"Get"+product)
	if err != nil {
		return nil, err
	}
	texts, free := cStrings(append([]string{source}, options...))
	defer free()
	var out *C.char
	var size C.size_t
	status := C.compile(api, texts[0], C.int(len(options)), unsafe.SliceData(texts[1:]), &out, &size)
	defer C.free(unsafe.Pointer(out))
	result := C.GoBytes(unsafe.Pointer(out), C.int(size))
	if status != 0 {
		return nil, fmt.Errorf("%s failed with status %d:\n%s",
			prefix, status, strings.TrimRight(string(result), "\x00\n"))
	}
	return result, nil
}

// bind fills a C struct of function pointers from a library.
func bind(table unsafe.Pointer, path, prefix string, names ...string) error {
	for i := range names {
		names[i] = prefix + names[i]
	}
	addresses, err := dl.Bind(path, names...)
	copy(unsafe.Slice((*unsafe.Pointer)(table), len(addresses)), addresses)
	return err
}

func cStrings(texts []string) (copies []*C.char, free func()) {
	for _, text := range texts {
		copies = append(copies, C.CString(text))
	}
	return copies, func() {
		for _, text := range copies {
			C.free(unsafe.Pointer(text))
		}
	}
}
