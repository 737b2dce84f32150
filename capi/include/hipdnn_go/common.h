// Types that the library and plugins share. Names and numbers are those of hipDNN, so use either these headers or its
// own.
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define HIPDNN_GO_API extern "C" __attribute__((visibility("default")))
#else
#define HIPDNN_GO_API __attribute__((visibility("default")))
#endif

// As HIP declares it. On an NVIDIA GPU, cast a CUstream. Null is the default stream.
typedef struct ihipStream_t* hipStream_t;

typedef enum { HIPDNN_SEV_INFO, HIPDNN_SEV_WARN, HIPDNN_SEV_ERROR, HIPDNN_SEV_FATAL, HIPDNN_SEV_OFF } hipdnnSeverity_t;
typedef void (*hipdnnCallback_t)(hipdnnSeverity_t severity, const char* message);

// A tensor's memory on the device, or on the host for a scalar that is passed by value.
typedef struct {
  int64_t uid;
  void* ptr;
} hipdnnPluginDeviceBuffer_t;
