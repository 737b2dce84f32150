#define _GNU_SOURCE
#include "call.h"

#include <dlfcn.h>
#include <string.h>

#include "_cgo_export.h"

// The error belongs to the thread, so it is read in the same call.
outcome plugin_call(void* function, void* last_error, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) {
  outcome result = {((int (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t))function)(a, b, c, d, e), NULL};
  const char* text = NULL;
  if (result.status) ((void (*)(const char**))last_error)(&text);
  if (text) result.error = strndup(text, 2048);
  return result;
}

uintptr_t plugin_logger(void) { return (uintptr_t)hipdnnGoLogFromPlugin; }

// Returns the file of the library or program that holds this code.
const char* plugin_home(void) {
  Dl_info info;
  return dladdr((void*)plugin_home, &info) ? info.dli_fname : "";
}
