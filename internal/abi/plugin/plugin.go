// Package plugin calls engine plugins through hipDNN's C interface, which capi/include/hipdnn_go/plugin.h declares.
package plugin

// #cgo LDFLAGS: -ldl
// #include <stdlib.h>
// #include "call.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"hipdnn/internal/base/dl"
	"hipdnn/internal/base/logging"
)

// Function numbers those of the interface.
type Function int

// The functions, in the order of their names.
const (
	lastError Function = iota
	getName
	getVersion
	getType
	allEngines
	Create
	Destroy
	SetStream
	Applicable
	Details
	DestroyDetails
	Workspace
	CreateContext
	DestroyContext
	ContextWorkspace
	Execute

	getAPIVersion // the first that is optional
	setLogger
	setLevel
	engineName
	ExecuteWithOverrides
)

var names = strings.Fields(
	`hipdnnPluginGetLastErrorString hipdnnPluginGetName hipdnnPluginGetVersion hipdnnPluginGetType
	hipdnnEnginePluginGetAllEngineIds hipdnnEnginePluginCreate hipdnnEnginePluginDestroy hipdnnEnginePluginSetStream
	hipdnnEnginePluginGetApplicableEngineIds hipdnnEnginePluginGetEngineDetails hipdnnEnginePluginDestroyEngineDetails
	hipdnnEnginePluginGetWorkspaceSize hipdnnEnginePluginCreateExecutionContext
	hipdnnEnginePluginDestroyExecutionContext
	hipdnnEnginePluginGetWorkspaceSizeFromExecutionContext hipdnnEnginePluginExecuteOpGraph
	hipdnnPluginGetApiVersion hipdnnPluginSetLoggingCallback hipdnnPluginSetLogLevel hipdnnEnginePluginGetEngineName
	hipdnnEnginePluginExecuteOpGraphWithOverrides`)

// Plugin is a library that stays loaded for the life of the process.
type Plugin struct {
	Path, Name, Version string
	Minor               int // of the interface's version
	Engines             []int64

	functions []unsafe.Pointer
}

// Open loads a plugin, checks it and hands it the logger.
func Open(path string) (*Plugin, error) {
	const engineType, mostEngines = 1, 1 << 16
	functions, err := dl.Bind(path, names[:getAPIVersion]...)
	if err != nil {
		return nil, err
	}
	p := &Plugin{Path: path, functions: functions}
	for _, name := range names[getAPIVersion:] {
		found, _ := dl.Bind(path, name)
		p.functions = append(p.functions, append(found, nil)[0])
	}
	var kind, count uint32
	var major int
	version := "1.0.0"
	err = errors.Join(p.text(getName, &p.Name), p.text(getVersion, &p.Version), p.text(getAPIVersion, &version),
		p.Call(getType, uintptr(unsafe.Pointer(&kind))), p.Call(allEngines, 0, 0, uintptr(unsafe.Pointer(&count))))
	if _, malformed := fmt.Sscanf(version, "%d.%d", &major, &p.Minor); err == nil && (malformed != nil || major != 1) {
		err = fmt.Errorf("it has version %q of the interface, and only 1.x.y is known", version)
	} else if err == nil && (kind != engineType || count > mostEngines) {
		err = fmt.Errorf("it is no engine plugin: its type is %d, and it counts %d engines", kind, count)
	}
	if err == nil {
		p.Engines = make([]int64, count+1)
		err = errors.Join(p.Call(allEngines, uintptr(unsafe.Pointer(&p.Engines[0])), uintptr(count),
			uintptr(unsafe.Pointer(&count))),
			p.Call(setLogger, uintptr(C.plugin_logger())), p.Call(setLevel, uintptr(logging.Severity())))
		p.Engines = p.Engines[:min(int(count), len(p.Engines)-1)]
	}
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", path, err)
	}
	return p, nil
}

// Has reports whether the plugin exports a function.
func (p *Plugin) Has(f Function) bool { return p.functions[f] != nil }

// Call calls a function, unless it is optional and missing. Pointers must be converted in the argument list itself, and
// the plugin must not keep them.
//
//go:uintptrescapes
func (p *Plugin) Call(f Function, args ...uintptr) error {
	if !p.Has(f) {
		return nil
	}
	var all C.arguments
	for i, arg := range args {
		all.words[i] = C.uintptr_t(arg)
	}
	result := C.plugin_call(p.functions[f], p.functions[lastError], all)
	if result.status == 0 {
		return nil
	}
	defer C.free(unsafe.Pointer(result.error))
	return fmt.Errorf("%s returned %d: %s", names[f], int(result.status), C.GoString(result.error))
}

func (p *Plugin) text(f Function, to *string) error {
	var text *C.char
	err := p.Call(f, uintptr(unsafe.Pointer(&text)))
	if err == nil && text != nil {
		*to = C.GoString(text)
	}
	return err
}

// EngineName returns the empty text if the plugin gives none.
func (p *Plugin) EngineName(id int64) string {
	var text *C.char
	if p.Call(engineName, uintptr(id), uintptr(unsafe.Pointer(&text))) != nil {
		return ""
	}
	return C.GoString(text)
}

// Data is hipdnnPluginConstData_t.
type Data struct {
	First *byte
	Size  int
}

// DataOf refers to some bytes.
func DataOf(bytes []byte) *Data { return &Data{unsafe.SliceData(bytes), len(bytes)} }

// Home returns the folder of the library that holds this code, or of the program.
func Home() string {
	path := C.GoString(C.plugin_home())
	if program, err := os.Executable(); err == nil && !strings.Contains(filepath.Base(path), ".so") {
		path = program
	}
	return filepath.Dir(path)
}

//export hipdnnGoLogFromPlugin
func hipdnnGoLogFromPlugin(severity C.int, message *C.char) {
	logging.Relay(int(severity), "plugin", C.GoString(message))
}
