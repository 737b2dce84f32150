package rtc

/*
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t id; // each of comgr's handles is a struct of one such word

// The order is that of the names in Comgr.Build.
typedef struct {
	int (*create_data)(int kind, id* data);
	int (*set_data)(id data, size_t size, const char* bytes);
	int (*set_data_name)(id data, const char* name);
	int (*get_data)(id data, size_t* size, char* bytes);
	int (*release_data)(id data);
	int (*create_set)(id* set);
	int (*set_add)(id set, id data);
	int (*set_get)(id set, int kind, size_t index, id* data);
	int (*destroy_set)(id set);
	int (*create_info)(id* info);
	int (*info_isa)(id info, const char* isa);
	int (*info_language)(id info, int language);
	int (*info_options)(id info, const char** options, size_t count);
	int (*info_logging)(id info, _Bool on);
	int (*destroy_info)(id info);
	int (*act)(int action, id info, id in, id out);
} actions;

// step runs one action on files of one kind. It returns a status, and the product or else the log, for the caller to
// free.
static int step(actions api, int action, const char* isa, const char** options, size_t count, int kind,
                const char** names, const char** contents, const size_t* sizes, size_t files, int product,
                char** out, size_t* out_size) {
	enum { LOG = 5, OPENCL_1_2 = 1 };
	id in = 0, made = 0, info = 0, result;
	int status = api.create_set(&in) || api.create_set(&made) || api.create_info(&info) || api.info_isa(info, isa) ||
		api.info_language(info, OPENCL_1_2) || api.info_options(info, options, count) || api.info_logging(info, 1);
	for (size_t i = 0; i < files && !status; i++) {
		id data;
		if ((status = api.create_data(kind, &data))) break;
		status = api.set_data(data, sizes[i], contents[i]) || api.set_data_name(data, names[i]) ||
			api.set_add(in, data);
		api.release_data(data);
	}
	status = status || api.act(action, info, in, made);
	if (made && !api.set_get(made, status ? LOG : product, 0, &result)) {
		if (api.get_data(result, out_size, NULL) || !(*out = malloc(*out_size + 1)) ||
			api.get_data(result, out_size, *out))
			*out_size = 0;
		api.release_data(result);
	}
	if (info) api.destroy_info(info);
	if (made) api.destroy_set(made);
	if (in) api.destroy_set(in);
	return status || !*out_size;
}
*/
import "C"

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unsafe"
)

// action is one of comgr's steps.
type action struct {
	name      string
	numbers   map[int]C.int // by comgr's major version, since version 3 renumbered the steps
	from, to  C.int         // the kinds of data that go in and come out
	extension string
}

// The kinds of data.
const (
	sourceData     = 1
	bitcodeData    = 6 // or LLVM IR as text, which LLVM tells apart by content
	objectData     = 7
	executableData = 8
)

var (
	compileWithLibraries = action{"compile", map[int]C.int{2: 15, 3: 12}, sourceData, bitcodeData, "cl"}
	linkBitcode          = action{"link bitcode", map[int]C.int{2: 4, 3: 3}, bitcodeData, bitcodeData, "bc"}
	generateCode         = action{"generate code", map[int]C.int{2: 6, 3: 4}, bitcodeData, objectData, "bc"}
	linkCode             = action{"link code", map[int]C.int{2: 9, 3: 7}, objectData, executableData, "o"}
)

var libraryFunction = regexp.MustCompile(`(?m)^declare (float|double) @__ocml_(\w+)\(`)

// build turns LLVM IR, as text, into a code object.
func (c *Comgr) build(chip, module string, options []string) ([]byte, error) {
	var api C.actions
	names := strings.Fields(`create_data set_data set_data_name get_data release_data create_data_set data_set_add
		action_data_get_data destroy_data_set create_action_info action_info_set_isa_name action_info_set_language
		action_info_set_option_list action_info_set_logging destroy_action_info do_action`)
	err := bind(unsafe.Pointer(&api), c.path, "amd_comgr_", names...)
	major, _ := c.Version()
	run := func(a action, chip string, options []string, files ...string) (product string) {
		if err == nil {
			product, err = a.run(api, major, chip, options, files)
		}
		return product
	}

	// comgr adds its device library only to source, so the functions come in through OpenCL wrappers.
	var wrappers string
	for _, m := range libraryFunction.FindAllStringSubmatch(module, -1) {
		wrappers += fmt.Sprintf(
			"%s __ocml_%s(%[1]s);\n"+
				"__attribute__((always_inline)) %[1]s ocml_%[2]s(%[1]s x) { return __ocml_%[2]s(x); }\n", m[1], m[2])
	}
	if wrappers != "" {
		openCL := []string{"-cl-no-stdinc", "-cl-fp32-correctly-rounded-divide-sqrt"}
		named, retarget := SourceTarget(chip)
		library := run(compileWithLibraries, named, slices.Concat(options, openCL, retarget), wrappers)
		module = run(linkBitcode, chip, nil, strings.ReplaceAll(module, "@__ocml_", "@ocml_"), library)
	}
	object := run(generateCode, chip, slices.Concat(options, []string{"-mllvm", "-amdgpu-internalize-symbols"}), module)
	code := run(linkCode, chip, nil, object)
	return []byte(code), err
}

func (a action) run(api C.actions, major int, chip string, options, files []string) (string, error) {
	number, known := a.numbers[major]
	if !known {
		return "", fmt.Errorf("the llvm back end knows comgr 2 and 3, but this is comgr %d; use the hip back end",
			major)
	}
	texts := slices.Concat([]string{triple + chip}, options)
	sizes, contents := make([]C.size_t, len(files)), make([]*C.char, len(files))
	for i, file := range files {
		texts = append(texts, fmt.Sprintf("kernels%d.%s", i, a.extension))
		sizes[i] = C.size_t(len(file))
		contents[i] = C.CString(file)
		defer C.free(unsafe.Pointer(contents[i]))
	}
	copies, free := cStrings(texts)
	defer free()
	var out *C.char
	var size C.size_t
	status := C.step(api, number, copies[0], &copies[1], C.size_t(len(options)), a.from,
		&copies[1+len(options)], &contents[0], &sizes[0], C.size_t(len(files)), a.to, &out, &size)
	defer C.free(unsafe.Pointer(out))
	product := C.GoStringN(out, C.int(size))
	if status != 0 {
		return "", fmt.Errorf("comgr failed to %s:\n%s", a.name, product)
	}
	return product, nil
}
