#define _GNU_SOURCE
#include "call.h"

#include <dlfcn.h>
#include <string.h>

#include "_cgo_export.h"

typedef int entry(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                  uintptr_t);

// The error belongs to the thread, so it is read in the same call.
outcome plugin_call(void* function, void* last_error, arguments all) {
  const uintptr_t* a = all.words;
  outcome result = {((entry*)function)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]), NULL};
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
