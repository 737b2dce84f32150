package graphjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"hipdnn/internal/base/limit"
	"hipdnn/ops"
)

// text is a file as UTF-8.
type text []byte

// decodeText removes a byte-order mark, and converts what it announces.
func decodeText(data []byte) (text, error) {
	if err := limit.File(len(data)); err != nil {
		return nil, fmt.Errorf("%w: %w", ops.ErrUnsupported, err)
	}
	if len(data) == 0 || data[0] < 0xfe { // which needs no copy
		return bytes.TrimPrefix(data, []byte("\ufeff")), nil
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, invalid("malformed text: %v", err)
	}
	return data, nil
}

// decoder reads the text where it lies.
func (t text) decoder() *jsontext.Decoder { return jsontext.NewDecoder(bytes.NewBuffer(t)) }

var listLimits = map[string]int64{"nodes": limit.Nodes, "tensors": limit.Tensors}

// check goes through the text without keeping any of it, for its syntax, repeated keys and limits.
func (t text) check() error {
	d, most, list := t.decoder(), int64(0), ""
	for tokens := 1; ; tokens++ {
		token, err := d.ReadToken()
		if err != nil {
			return t.malformed(err)
		}
		depth := d.StackDepth()
		kind, length := d.StackIndex(depth)
		switch {
		case depth == 0:
			if rest := bytes.TrimSpace(t[d.InputOffset():]); len(rest) > 0 {
				return invalid("malformed JSON at %s: more text follows the graph",
					t.place(int64(bytes.LastIndex(t, rest))))
			}
			return nil
		case depth == 1 && kind == '{' && length%2 == 1:
			list = token.String()
			most = listLimits[list]
		case depth == 2 && most > 0 && length > most:
			return t.beyond(d, fmt.Sprint("a graph may have at most ", most, " ", list))
		case kind == '{' && length > 2*limit.Keys:
			return t.beyond(d, fmt.Sprint("an object may have at most ", limit.Keys, " keys"))
		case depth > 2 && length > limit.ListItems:
			return t.beyond(d, fmt.Sprint("a list of numbers may have at most ", limit.ListItems))
		case depth > limit.Nesting:
			return t.beyond(d, fmt.Sprint("a graph may have at most ", limit.Nesting, " levels of nesting"))
		case tokens > limit.JSONTokens:
			return t.beyond(d, fmt.Sprint("a graph may have at most ", limit.JSONTokens, " keys, values and brackets"))
		}
	}
}

func (t text) beyond(d *jsontext.Decoder, rule string) error {
	return fmt.Errorf("%w: %s: %s", ops.ErrUnsupported, t.place(d.InputOffset()-1), rule)
}

func (t text) malformed(err error) error {
	offset := int64(len(t))
	syntax, placed := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the text ends too soon")
	case placed && errors.Is(err, jsontext.ErrDuplicateName):
		return invalid("%s: the key %s is given twice; keep one",
			t.place(syntax.ByteOffset), show(syntax.JSONPointer.LastToken()))
	case placed:
		offset, err = syntax.ByteOffset, syntax.Err
	}
	if rest := t[min(offset, int64(len(t))):]; bytes.HasPrefix(rest, []byte("Infinity")) ||
		bytes.HasPrefix(rest, []byte("NaN")) {
		return invalid(
			`malformed JSON at %s: JSON has no such number; write it in quotes, as "Infinity", "-Infinity" or "NaN"`,
			t.place(offset))
	}
	return invalid("malformed JSON at %s: %v", t.place(offset), err)
}

func (t text) place(offset int64) string {
	before := t[:min(max(offset, 0), int64(len(t)))]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte("\n"))+1,
		utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])+1)
}

// find returns the place of the key or element at the end of a path, or of as much of it as there is. The text has
// passed check.
func (t text) find(path []any) string {
	d, found := t.decoder(), int64(0)
	next := func() int64 { return int64(len(t) - len(bytes.TrimLeft(t[d.InputOffset():], " \t\r\n,:"))) }
	enter := func(step any) bool {
		open, _ := d.ReadToken()
		kind := open.Kind()
		for i := 0; (kind == '{' || kind == '[') && d.PeekKind() != '}' && d.PeekKind() != ']'; i++ {
			start, here := next(), any(i)
			if kind == '{' {
				key, _ := d.ReadToken()
				here = key.String()
			}
			if here == step {
				found = start
				return true
			}
			if d.SkipValue() != nil {
				break
			}
		}
		return false
	}
	for found = next(); len(path) > 0 && enter(path[0]); {
		path = path[1:]
	}
	return t.place(found)
}

// describe names a path of keys and positions, and its place.
func (t text) describe(path []any) string {
	name := ""
	for _, step := range path {
		if i, ok := step.(int); ok {
			name += "[" + strconv.Itoa(i) + "]"
		} else {
			name += fmt.Sprintf(".%.60s", step)
		}
	}
	return t.find(path) + ": " + name[1:]
}
