// Package limit holds the most that a graph and its file may be. The values lie far above real use; docs/limits.md
// lists them.
package limit

import "fmt"

// Limits of a graph, under which no index arithmetic overflows.
const (
	Nodes   = 1 << 17
	Tensors = 1 << 19
	Rank    = 16
	Span    = 1 << 40 // elements in a tensor, and in its buffer
	Work    = 1 << 56 // multiplications in one node
)

// TensorMaps is the most that one launch may take: MAX_MAPS in runtime/arguments.h.
const TensorMaps = 16

// Limits of files.
const (
	GraphBytes    = 1<<31 - 1 // as FlatBuffers and protobuf have it
	Nesting       = 32        // of lists and maps, in JSON and MessagePack
	Keys          = 1 << 10   // of one object
	ListItems     = 1 << 20   // of a list within a node or tensor
	JSONTokens    = 1 << 24
	HeaderBytes   = 16 << 20 // of a safetensors file
	ExpandedBytes = 1 << 34  // of the arrays in a .npz file
	RecordBytes   = 32 << 20 // of a tuning record
	PipeBytes     = 1 << 30  // of what is not a regular file
)

// Graph returns an error if a graph is too large.
func Graph(nodes, tensors int) error {
	if nodes > Nodes || tensors > Tensors {
		return fmt.Errorf("it has %d nodes and %d tensors, and a graph may have at most %d and %d",
			nodes, tensors, Nodes, Tensors)
	}
	return nil
}

// File returns an error if a graph's file is too large.
func File(bytes int) error {
	if bytes > GraphBytes {
		return fmt.Errorf("the file has %d bytes, and a graph may have at most %d", bytes, GraphBytes)
	}
	return nil
}
