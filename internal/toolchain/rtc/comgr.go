package rtc

/*
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The order is that of the names in OpenComgr.
typedef struct {
	void (*version)(size_t* major, size_t* minor);
	int (*isa_count)(size_t* count);
	int (*isa_name)(size_t index, const char** name);
	int (*create)(const char* isa, void* read, void* print, void* annotate, uint64_t* info);
	int (*disassemble)(uint64_t info, uint64_t address, void* user, uint64_t* size);
	int (*destroy)(uint64_t info);
} comgr;

static void comgr_version(comgr api, size_t* major, size_t* minor) { api.version(major, minor); }

static const char* isa_name(comgr api, size_t index) {
	size_t count;
	const char* name;
	return api.isa_count(&count) || index >= count || api.isa_name(index, &name) ? NULL : name;
}

typedef struct { const char* code; uint64_t size; FILE* out; } listing;

static uint64_t read_code(uint64_t from, char* to, uint64_t size, listing* l) {
	if (from >= l->size) return 0;
	if (size > l->size - from) size = l->size - from;
	memcpy(to, l->code + from, size);
	return size;
}

static void print_instruction(const char* text, listing* l) { fputs(text, l->out); }
static void print_target(uint64_t address, listing* l) { fprintf(l->out, " ; to %05llx", (unsigned long long)address); }

// disassemble returns text for the caller to free, or NULL.
static char* disassemble(comgr api, const char* isa, const char* code, uint64_t size) {
	uint64_t info, length;
	char* text = NULL;
	size_t text_size;
	if (api.create(isa, read_code, print_instruction, print_target, &info)) return NULL;
	listing l = {code, size, open_memstream(&text, &text_size)};
	for (uint64_t at = 0; l.out && at < size; at += length) {
		fprintf(l.out, "  %05llx", (unsigned long long)at);
		if (api.disassemble(info, at, &l, &length)) fputs("\t; unknown", l.out), length = 4;
		fputc('\n', l.out);
	}
	if (l.out) fclose(l.out);
	api.destroy(info);
	return text;
}
*/
import "C"

import (
	"fmt"
	"path/filepath"
	"strings"
	"unsafe"

	"hipdnn/internal/base/dl"
	"hipdnn/internal/base/targetid"
)

const triple = "amdgcn-amd-amdhsa--"

// Comgr is AMD's code object manager, on which hipRTC is built.
type Comgr struct {
	path string
	api  C.comgr
}

// OpenComgr loads the copy of comgr that was installed with a hipRTC library.
func OpenComgr(hipRTC string) (*Comgr, error) {
	path := dl.Comgr.In(filepath.Dir(hipRTC))
	if path == "" {
		var err error
		if path, err = dl.Comgr.Find(); err != nil {
			return nil, err
		}
	}
	var api C.comgr
	err := bind(unsafe.Pointer(&api), path, "amd_comgr_", "get_version", "get_isa_count", "get_isa_name",
		"create_disassembly_info", "disassemble_instruction", "destroy_disassembly_info")
	return &Comgr{path, api}, err
}

// Path returns the library's file.
func (c *Comgr) Path() string { return c.path }

// Version returns the library's own version, which is 2 up to ROCm 6.3 and 3 from then on.
func (c *Comgr) Version() (major, minor int) {
	var first, second C.size_t
	C.comgr_version(c.api, &first, &second)
	return int(first), int(second)
}

// SourceTarget returns the chip to name when source is compiled for one, and the options that go with that. comgr, up
// to that of ROCm 7.2, cannot find its own device library for a generic target. So the first chip of the family is
// named, whose library is the same, and the options turn the compiler proper back to the generic target.
func SourceTarget(chip string) (named string, options []string) {
	if !targetid.IsGeneric(chip) {
		return chip, nil
	}
	return targetid.First(chip), []string{"-Xclang", "-target-cpu", "-Xclang", targetid.Processor(chip)}
}

// Chips lists the chips that this version can compile for.
func (c *Comgr) Chips() []string {
	var chips []string
	for name := C.isa_name(c.api, 0); name != nil; name = C.isa_name(c.api, C.size_t(len(chips))) {
		chips = append(chips, strings.TrimPrefix(C.GoString(name), triple))
	}
	return chips
}

// Disassemble lists machine code, an instruction on each line after its offset.
func (c *Comgr) Disassemble(chip string, code []byte) (string, error) {
	isa := C.CString(triple + chip)
	defer C.free(unsafe.Pointer(isa))
	text := C.disassemble(c.api, isa, (*C.char)(unsafe.Pointer(unsafe.SliceData(code))), C.uint64_t(len(code)))
	if text == nil {
		return "", fmt.Errorf("comgr cannot disassemble for %s", chip)
	}
	defer C.free(unsafe.Pointer(text))
	return C.GoString(text), nil
}
