// Package targetid says which devices a code object runs on, from the names that compilers and drivers give to chips.
// Such a name is a processor with optional features, as in gfx942:sramecc+:xnack-.
package targetid

import (
	"slices"
	"strings"
)

// generics lists AMD's generic targets, each with the beginnings of its processors' names. A processor's name has one
// more character. Code for a generic target runs on all of them, and on later ones.
var generics = map[string][]string{
	"gfx9-4-generic":  {"gfx94", "gfx95"},
	"gfx10-3-generic": {"gfx103"},
	"gfx11-generic":   {"gfx110", "gfx115"},
	"gfx12-generic":   {"gfx120"},
}

// Processor returns a name without its features.
func Processor(id string) string {
	processor, _, _ := strings.Cut(id, ":")
	return processor
}

// Stems returns how the names of a generic target's processors begin. For any other target it returns nothing.
func Stems(id string) []string { return generics[Processor(id)] }

// First returns the earliest processor that a generic target covers. Any other target's is its own.
func First(id string) string {
	if Processor(id) == "gfx9-4-generic" {
		return "gfx942" // LLVM has dropped gfx940 and gfx941
	}
	if stems := Stems(id); stems != nil {
		return stems[0] + "0"
	}
	return Processor(id)
}

// IsGeneric reports whether a target stands for a family of processors.
func IsGeneric(id string) bool { return Stems(id) != nil }

// Generic returns the generic target that covers a processor, or the empty name.
func Generic(id string) string {
	processor := Processor(id)
	stem := processor[:max(len(processor)-1, 0)]
	for generic, stems := range generics {
		if slices.Contains(stems, stem) && strings.ContainsAny(processor[len(stem):], "0123456789abcdef") {
			return generic
		}
	}
	return ""
}

// Runs reports whether code for one target id runs on a device with another. Each feature that the code's id sets must
// be set likewise on the device.
func Runs(code, device string) bool {
	if processor := Processor(code); processor != Processor(device) && processor != Generic(device) {
		return false
	}
	has := strings.Split(device, ":")[1:]
	for _, feature := range strings.Split(code, ":")[1:] {
		if !slices.Contains(has, feature) {
			return false
		}
	}
	return true
}
