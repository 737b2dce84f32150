// Package cabi holds what the C library and the plugin share: handles, the guard around each call, the last error and
// the log.
package cabi

/*
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

// Go's libraries take their thread-local variables from a reserve that dlopen cannot grow, so the text lies behind a
// key.
static pthread_key_t key;
static void make_key(void) { pthread_key_create(&key, free); }
static char* last_error(size_t bytes) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_key);
	if (!pthread_getspecific(key)) pthread_setspecific(key, calloc(1, bytes));
	return pthread_getspecific(key);
}
static void call_back(uintptr_t callback, int severity, const char* text) {
	((void (*)(int, const char*))callback)(severity, text);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"hipdnn/internal/base/logging"
)

// Errors of the caller's that every entry point may meet.
var (
	ErrNull  = errors.New("null pointer")
	ErrStale = errors.New("it was destroyed, or never created")
)

// Table gives C numbers in place of Go's pointers. None is used twice, even by another table.
type Table[T any] struct {
	What  string
	items sync.Map
}

var issued atomic.Uintptr

// Add stores a new handle of an item in a C variable.
func Add[T, Handle any](t *Table[T], item T, to *Handle) {
	const first = 1 << 16 // below which Go takes a pointer for a fault
	number := first + 16*issued.Add(1)
	t.items.Store(number, item)
	*(*uintptr)(unsafe.Pointer(to)) = number
}

// Number returns the value of a C pointer.
func Number[Pointer any](p Pointer) uintptr { return *(*uintptr)(unsafe.Pointer(&p)) }

// Get returns a handle's item.
func (t *Table[T]) Get(number uintptr) (T, error) {
	found, _ := t.items.Load(number)
	return t.checked(number, found)
}

// Remove is Get for the last time.
func (t *Table[T]) Remove(number uintptr) (T, error) {
	found, _ := t.items.LoadAndDelete(number)
	return t.checked(number, found)
}

func (t *Table[T]) checked(number uintptr, found any) (T, error) {
	item, ok := found.(T)
	if number == 0 {
		return item, Null(t.What)
	} else if !ok {
		return item, fmt.Errorf("%s %#x: %w", t.What, number, ErrStale)
	}
	return item, nil
}

// Null returns the error for an argument that must not be null.
func Null(what string) error { return fmt.Errorf("%s: %w", what, ErrNull) }

// Guard runs the body of an entry point and logs it. An error, or a panic, becomes the thread's last error too.
func Guard(name string, body func() error, args ...uintptr) (err error) {
	logged := logging.Enabled(zap.InfoLevel)
	if logged {
		logging.Printf(zap.InfoLevel, "api", "API called: [%s] %#x", name, slices.Clone(args))
	}
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("internal fault: %v", r)
		}
		if err != nil {
			CopyText(LastError(), errorBytes, name+": "+err.Error())
			logging.Printf(zap.ErrorLevel, "api", "API failed: [%s] %v", name, err)
		} else if logged {
			logging.Printf(zap.InfoLevel, "api", "API success: [%s]", name)
		}
	}()
	return body()
}

const errorBytes = 2048

// LastError returns the calling thread's text. A call from C stays on its thread.
func LastError() unsafe.Pointer { return unsafe.Pointer(C.last_error(errorBytes)) }

// CopyText writes as many whole characters as fit in so many bytes, and a NUL.
func CopyText(to unsafe.Pointer, room int, text string) {
	if to != nil && room > 0 {
		text = strings.ToValidUTF8(text[:min(len(text), room-1)], "")
		copy(unsafe.Slice((*byte)(to), len(text)+1), text+"\x00")
	}
}

// LogTo sends each message, from one of hipDNN's severities up, to a C function. With none, the environment decides
// again.
func LogTo(callback uintptr, least int) {
	if callback == 0 {
		logging.Set(nil)
	} else {
		logging.Set(zap.New(forwarder{zapcore.InfoLevel + zapcore.Level(least), callback}))
	}
}

// forwarder leaves the time and the level to its receiver, so that a line is formatted once.
type forwarder struct {
	zapcore.Level
	callback uintptr
}

func (f forwarder) With([]zapcore.Field) zapcore.Core { return f }
func (forwarder) Sync() error                         { return nil }

func (f forwarder) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if f.Enabled(e.Level) {
		return checked.AddCore(e, f)
	}
	return checked
}

func (f forwarder) Write(e zapcore.Entry, _ []zapcore.Field) error {
	text := C.CString(e.LoggerName + ": " + e.Message)
	defer C.free(unsafe.Pointer(text))
	C.call_back(C.uintptr_t(f.callback), C.int(e.Level-zapcore.InfoLevel), text)
	return nil
}
