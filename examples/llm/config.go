package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
)

// config is what config.json says of a model.
type config struct {
	Architecture string  `json:"model_type"`
	Layers       int     `json:"num_hidden_layers"`
	Vocabulary   int     `json:"vocab_size"`
	Width        int     `json:"hidden_size"`
	InnerWidth   int     `json:"intermediate_size"`
	Heads        int     `json:"num_attention_heads"`
	KeyHeads     int     `json:"num_key_value_heads"`
	HeadSize     int     `json:"head_dim"`
	Epsilon      float64 `json:"rms_norm_eps"`
	TiedHead     bool    `json:"tie_word_embeddings"`
	EndTokens    numbers `json:"eos_token_id"`

	// Since version 5 of transformers, the first of these holds the other two.
	Rope        rope    `json:"rope_parameters"`
	RopeScaling rope    `json:"rope_scaling"`
	RopeTheta   float64 `json:"rope_theta"`

	// These are only read to be refused.
	Activation    string `json:"hidden_act"`
	SlidingWindow bool   `json:"use_sliding_window"`
	Quantization  any    `json:"quantization_config"`
}

type rope struct {
	Kind    string  `json:"rope_type"`
	OldKind string  `json:"type"`
	Theta   float64 `json:"rope_theta"`
	// These stretch the long wavelengths of Llama 3.
	Factor          float64 `json:"factor"`
	LowFactor       float64 `json:"low_freq_factor"`
	HighFactor      float64 `json:"high_freq_factor"`
	OriginalContext float64 `json:"original_max_position_embeddings"`
}

// numbers is a list, which a file may give as one number.
type numbers []int

func (n *numbers) UnmarshalJSON(data []byte) error {
	var one *int
	if json.Unmarshal(data, &one) == nil && one != nil {
		*n = numbers{*one}
		return nil
	}
	return json.Unmarshal(data, (*[]int)(n))
}

func readJSON(folder, name string, into any) error {
	path := filepath.Join(folder, name)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func readConfig(folder string) (*config, error) {
	const defaultTheta, defaultEpsilon = 10000, 1e-6
	c := &config{Activation: "silu", Epsilon: defaultEpsilon}
	if err := readJSON(folder, "config.json", c); err != nil {
		return nil, err
	}
	c.KeyHeads, c.HeadSize = cmp.Or(c.KeyHeads, c.Heads), cmp.Or(c.HeadSize, c.Width/max(c.Heads, 1))
	c.Rope = cmp.Or(c.Rope, c.RopeScaling)
	c.Rope.Kind = cmp.Or(c.Rope.Kind, c.Rope.OldKind, "default")
	c.Rope.Theta = cmp.Or(c.Rope.Theta, c.RopeTheta, defaultTheta)
	if err := c.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(folder, "config.json"), err)
	}
	return c, nil
}

func (c *config) check() error {
	const mostLayers, mostSize = 1 << 10, 1 << 20
	sizes := []int{c.Layers, c.Vocabulary, c.Width, c.InnerWidth, c.Heads, c.KeyHeads, c.HeadSize}
	switch known := []string{"llama", "qwen2", "qwen3"}; {
	case !slices.Contains(known, c.Architecture):
		return fmt.Errorf("the architecture %q is not one of %q", c.Architecture, known)
	case slices.Min(sizes) < 1 || slices.Max(sizes) > mostSize || c.Layers > mostLayers:
		return errors.New("a size is missing or out of range")
	case c.Rope.Kind != "default" && c.Rope.Kind != "llama3":
		return fmt.Errorf("the rotary embedding %q is neither the default nor llama3", c.Rope.Kind)
	case c.Rope.Kind == "llama3" && (c.Rope.Factor <= 0 || c.Rope.HighFactor <= c.Rope.LowFactor):
		return errors.New("the rotary embedding llama3 lacks its factors")
	case c.Activation != "silu" || c.SlidingWindow || c.Quantization != nil:
		return errors.New("only silu, full attention and weights that are not yet quantised are supported")
	}
	return nil
}

// frequencies returns the angle by which each element of a head turns from one position to the next.
func (c *config) frequencies() []float64 {
	half := make([]float64, c.HeadSize/2)
	for i := range half {
		half[i] = math.Pow(c.Rope.Theta, -float64(i)/float64(len(half)))
		if r := c.Rope; r.Kind == "llama3" {
			turns := r.OriginalContext * half[i] / (2 * math.Pi)
			kept := min(max((turns-r.LowFactor)/(r.HighFactor-r.LowFactor), 0), 1)
			half[i] *= kept + (1-kept)/r.Factor
		}
	}
	return slices.Concat(half, half)
}
