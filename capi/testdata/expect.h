// Checks the statuses and the messages of the library's calls, and prints each line that fails.
#pragma once
#include <hipdnn_go/backend.h>
#include <stdio.h>
#include <string.h>

static int failures;

static void expect(int line, hipdnnStatus_t got, hipdnnStatus_t want, const char* words) {
  char message[HIPDNN_ERROR_STRING_MAX_LENGTH];
  hipdnnGetLastErrorString(message, sizeof message);
  if (got != want || !strstr(message, words) || (!want && *message))
    failures++, printf("line %d: %s: %s\n", line, hipdnnGetErrorString(got), message);
}
#define FAILS(call, status, words) expect(__LINE__, call, HIPDNN_STATUS_##status, words)
#define OK(call) FAILS(call, SUCCESS, "")
#define HOLDS(condition) \
  expect(__LINE__, (condition) ? HIPDNN_STATUS_SUCCESS : HIPDNN_STATUS_INTERNAL_ERROR, HIPDNN_STATUS_SUCCESS, "")
#define SET(d, name, type, ...) hipdnnBackendSetAttribute(d, HIPDNN_ATTR_##name, HIPDNN_TYPE_##type, __VA_ARGS__)
#define GET(d, name, type, ...) hipdnnBackendGetAttribute(d, HIPDNN_ATTR_##name, HIPDNN_TYPE_##type, __VA_ARGS__)

typedef hipdnnBackendDescriptor_t descriptor;

static descriptor create(hipdnnBackendDescriptorType_t type) {
  descriptor made = NULL;
  OK(hipdnnBackendCreateDescriptor(type, &made));
  return made;
}
