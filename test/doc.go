// Package test holds the tests that take graphs through the whole compiler, and run them on the host, on emulated chips
// or on a GPU. docs/contributing.md says how to run them.
package test
