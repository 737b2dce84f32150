// Package capi holds the C headers, and below it the C library and the engine plugin. It has nothing to import.
package capi
