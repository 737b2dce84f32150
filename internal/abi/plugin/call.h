// Calls into a plugin. Every function of its interface takes at most five integers or pointers, which
// the 64-bit calling conventions of Linux pass alike.
#pragma once
#include <stdint.h>

typedef struct {
  int status;
  char* error;
} outcome;  // the caller frees the error

outcome plugin_call(void* function, void* last_error, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e);
uintptr_t plugin_logger(void);
const char* plugin_home(void);
