/* The library's whole API. Its users know nothing of graphs or GPUs. */
#pragma once
#include <stddef.h>

/* Sums a[i] + b[i] on a device, or on the best one if that is NULL. Returns NULL, or a message. */
__attribute__((visibility("default"))) const char* vector_add_and_sum(const float* a, const float* b, size_t n,
                                                                      float* sum, const char* device);
