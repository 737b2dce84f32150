// Calls into a plugin. Every function of its interface takes at most ten integers or pointers, which
// the 64-bit calling conventions of Linux pass alike.
#pragma once
#include <stdint.h>

typedef struct {
  int status;
  char* error;
} outcome;  // the caller frees the error

// A function ignores the words that are left over.
typedef struct {
  uintptr_t words[10];
} arguments;

outcome plugin_call(void* function, void* last_error, arguments all);
uintptr_t plugin_logger(void);
const char* plugin_home(void);
