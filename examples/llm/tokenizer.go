package main

import (
	"fmt"
	"slices"

	"github.com/pkoukk/tiktoken-go"
	"golang.org/x/text/unicode/norm"
)

// tokenizer is a byte-level BPE, as Llama 3 and Qwen have. Both were trained with tiktoken, so a token's number is also
// its rank among the merges.
type tokenizer struct {
	bpe      *tiktoken.Tiktoken
	composes bool  // whether text is put in Unicode's form NFC first
	opening  []int // the tokens before every prompt
}

// tokenizerFile is what matters of tokenizer.json.
type tokenizerFile struct {
	Model struct {
		Type  string
		Vocab map[string]int
	}
	Added []struct {
		ID      int
		Content string
	} `json:"added_tokens"`
	Normalizer    stage
	PreTokenizer  stage `json:"pre_tokenizer"`
	PostProcessor stage `json:"post_processor"`
}

// stage is one step of a tokenizer's pipeline, or a sequence of them.
type stage struct {
	Type                      string
	Pretokenizers, Processors []stage
	Pattern                   struct{ Regex string }
	Single                    []struct{ SpecialToken *struct{ ID string } }
	Special                   map[string]struct{ IDs []int } `json:"special_tokens"`
}

func readTokenizer(folder string) (*tokenizer, error) {
	var file tokenizerFile
	if err := readJSON(folder, "tokenizer.json", &file); err != nil {
		return nil, err
	}
	steps := file.PreTokenizer.Pretokenizers
	isByteLevel := len(steps) == 2 && steps[0].Pattern.Regex != "" && steps[1].Type == "ByteLevel"
	if file.Model.Type != "BPE" || !isByteLevel || !slices.Contains([]string{"", "NFC"}, file.Normalizer.Type) ||
		len(file.Added) == 0 {
		return nil, fmt.Errorf("%s: the tokenizer is not a byte-level BPE like that of Llama 3 and Qwen", folder)
	}
	special, allowed := map[string]int{}, map[string]any{}
	for _, token := range file.Added {
		if token.Content == "" {
			return nil, fmt.Errorf("%s: the tokenizer's added token %d is empty", folder, token.ID)
		}
		special[token.Content], allowed[token.Content] = token.ID, true
	}
	ranks, bytes := map[string]int{}, byteAlphabet()
	for spelling, id := range file.Model.Vocab {
		var token []byte
		for _, letter := range spelling {
			token = append(token, bytes[letter])
		}
		if allowed[spelling] == nil {
			ranks[string(token)] = id
		}
	}
	bpe, err := tiktoken.NewCoreBPE(ranks, special, steps[0].Pattern.Regex)
	if err != nil {
		return nil, fmt.Errorf("%s: the tokenizer: %w", folder, err)
	}
	return &tokenizer{
		bpe: tiktoken.NewTiktoken(bpe, nil, allowed), composes: file.Normalizer.Type == "NFC",
		opening: file.PostProcessor.openingTokens(),
	}, nil
}

// byteAlphabet maps the letters of a vocabulary to bytes. A printable byte of Latin-1 is its own letter, and the others
// take those from U+0100 on.
func byteAlphabet() map[rune]byte {
	bytes, next := map[rune]byte{}, '\u0100'
	for b := range rune(256) {
		if b > ' ' && b <= '~' || b >= '¡' && b != '\u00ad' {
			bytes[b] = byte(b)
		} else {
			bytes[next] = byte(b)
			next++
		}
	}
	return bytes
}

// openingTokens returns those that a post-processor's template puts before the text.
func (s stage) openingTokens() (tokens []int) {
	for _, inner := range s.Processors {
		tokens = append(tokens, inner.openingTokens()...)
	}
	for _, piece := range s.Single {
		if piece.SpecialToken == nil {
			break
		}
		tokens = append(tokens, s.Special[piece.SpecialToken.ID].IDs...)
	}
	return tokens
}

// encode takes the spelling of a special token for that token, so that a prompt can follow a chat template.
func (t *tokenizer) encode(text string) []int {
	if t.composes {
		text = norm.NFC.String(text)
	}
	return slices.Concat(t.opening, t.bpe.Encode(text, []string{"all"}, nil))
}

// decode returns a token's bytes, which may be only part of a character.
func (t *tokenizer) decode(token int) string { return t.bpe.Decode([]int{token}) }
