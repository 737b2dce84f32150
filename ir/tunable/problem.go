// Package tunable describes the scheduling decisions that a tuner may overrule.
//
// A [Problem] holds only sizes and types, and an [Option] only tile sizes and counts. Neither mentions the IR, so a
// choice serves every graph that poses the same problem, and outlives changes to the compiler. Tuning records store
// both as JSON, so the tags and the constants' values here are a file format.
package tunable

import (
	"cmp"
	"fmt"
	"strings"
)

// Kind says which decision a problem asks for.
type Kind string

// The kinds of problem.
const (
	GEMMTile       Kind = "gemm"
	GEMMSplit      Kind = "gemm_split_k"
	AttentionTile  Kind = "attention"
	AttentionSplit Kind = "attention_split_kv"
)

// The kernels of attention, for [Problem.Pass].
const (
	Forward      = "forward"
	Backward     = "backward"
	BiasGradient = "bias_gradient"
)

// Problem is a GEMM of M x K by K x N, or attention with M x N scores.
type Problem struct {
	Kind  Kind `json:"kind"`
	Batch int  `json:"batch"`
	M     int  `json:"m"`
	N     int  `json:"n"`
	K     int  `json:"k,omitzero"`

	// The element types. Attention has only A.
	A           string `json:"a,omitzero"`
	B           string `json:"b,omitzero"`
	Accumulator string `json:"accumulator,omitzero"`
	// Math is "tf32" or "f32" where a knob makes the matrix instruction read that type in place of the operands' own.
	// It is "mx" where the instruction is block-scaled.
	Math string `json:"math,omitzero"`

	// Im2colA and Im2colB mark an operand that repeats its elements, as a convolution's image does.
	Im2colA bool `json:"im2col_a,omitzero"`
	Im2colB bool `json:"im2col_b,omitzero"`
	// GEMMs counts those that share one A, or the QK GEMMs of attention.
	GEMMs int `json:"gemms,omitzero"`

	Pass         string `json:"pass,omitzero"`
	Outputs      int    `json:"outputs,omitzero"`
	HeadDim      int    `json:"head_dim,omitzero"`
	ValueHeadDim int    `json:"value_head_dim,omitzero"`
	// MaskBounds counts the mask's inequalities: one for a causal mask.
	MaskBounds int `json:"mask_bounds,omitzero"`
	// ScoreTensors counts the tensors with an element for each score, such as a bias.
	ScoreTensors int `json:"score_tensors,omitzero"`
	// KeysAsRows marks the kernels for dK and dV, which compute the scores transposed.
	KeysAsRows bool `json:"keys_as_rows,omitzero"`
	// Version1Nodes is set only in attention entries that were converted from version 1 of the record. That version
	// lacked the two fields above, and told such kernels apart by their numbers of IR nodes.
	Version1Nodes int `json:"version1_nodes,omitzero"`
}

// String describes the problem for people.
func (p Problem) String() string {
	switch p.Kind {
	case GEMMTile, GEMMSplit:
		return fmt.Sprintf("%s of %s, batch %d, %d x %d x %d", p.Kind, cmp.Or(p.Math, p.A), p.Batch, p.M, p.N, p.K)
	case AttentionTile:
		return fmt.Sprintf("%s %s in %s, batch %d, %d x %d, head dim %d",
			p.Kind, p.Pass, p.A, p.Batch, p.M, p.N, p.HeadDim)
	}
	return fmt.Sprintf("%s %s, batch %d, %d x %d", p.Kind, p.Pass, p.Batch, p.M, p.N)
}

// Specialization says how the two consumer warp groups of a warp-specialised GEMM share its tiles. The names are those
// of CUTLASS's kernel schedules.
type Specialization string

// The kinds of warp specialisation.
const (
	Unspecialized Specialization = ""            // every wave both loads and multiplies
	Cooperative   Specialization = "cooperative" // each consumer takes half the rows of every tile
	// With PingPong, each takes every other tile, so one's epilogue overlaps the other's MMAs.
	PingPong Specialization = "ping-pong"
)

// Residence says where attention keeps its tile of Q while it loops over K and V.
type Residence string

// The places for the resident tile.
const (
	InGlobalMemory Residence = "global"
	InSharedMemory Residence = "shared"
	InRegisters    Residence = "registers"
)

// Option answers a problem. The zero Option leaves it to the heuristics.
type Option struct {
	// Splits is the answer to GEMMSplit and AttentionSplit, which use no other field.
	Splits int `json:"splits,omitzero"`

	// M, N and K are a workgroup's tile. It shrinks to fit a smaller problem.
	M      int `json:"m,omitzero"`
	N      int `json:"n,omitzero"`
	K      int `json:"k,omitzero"`
	Waves  int `json:"waves,omitzero"`
	Stages int `json:"stages,omitzero"`

	Specialization Specialization `json:"specialization,omitzero"`
	// Multicast makes a cluster of two workgroups, one above the other, share each TMA copy of B.
	Multicast bool `json:"multicast,omitzero"`

	// HeadDimSplits counts the workgroups that share the output's head dimension, and each compute the scores again.
	HeadDimSplits int       `json:"head_dim_splits,omitzero"`
	Q             Residence `json:"q,omitzero"`
	WGMMA         bool      `json:"wgmma,omitzero"`
}

// Describe returns what a kernel's summary adds for the specialisation.
func (s Specialization) Describe() string {
	if s == Unspecialized {
		return ""
	}
	return ", warp-specialised, " + string(s)
}

// DefaultName is the name of the zero [Option].
const DefaultName = "default"

// String names the option for people. The names of GEMM tiles are also the values of the knob hipdnn_go.tile.
func (o Option) String() string {
	if o == (Option{}) {
		return DefaultName
	}
	if o.Splits != 0 {
		return fmt.Sprintf("%d splits", o.Splits)
	}
	tile := fmt.Sprintf("%d x %d", o.M, o.N)
	if o.K != 0 {
		tile += fmt.Sprintf(" x %d", o.K)
	}
	words := []string{tile, fmt.Sprintf("%d waves, %d stages", o.Waves, o.Stages)}
	if o.Specialization != Unspecialized {
		words = append(words, string(o.Specialization))
	}
	if o.Multicast {
		words = append(words, "multicast")
	}
	if o.Q != "" {
		words = append(words, fmt.Sprintf("%d head-dim splits, Q in %s", o.HeadDimSplits, o.Q))
	}
	if o.WGMMA {
		words = append(words, "wgmma")
	}
	return strings.Join(words, ", ")
}
