// Package graphfile reads a graph in any of its formats, told apart by content.
package graphfile

import (
	"hipdnn/format/graphbin"
	"hipdnn/format/graphjson"
	"hipdnn/ops"
)

// Unmarshal reads a graph and finalizes it.
func Unmarshal(data []byte) (*ops.Graph, error) {
	if graphbin.Is(data) {
		return graphbin.Unmarshal(data)
	}
	return graphjson.Unmarshal(data)
}

// UnmarshalRsqrt is [Unmarshal] for a file in which attention without a scale means 1/sqrt(D).
func UnmarshalRsqrt(data []byte) (*ops.Graph, error) {
	if graphbin.Is(data) {
		return graphbin.UnmarshalRsqrt(data)
	}
	return graphjson.UnmarshalRsqrt(data)
}
