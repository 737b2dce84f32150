package container

import (
	"bytes"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"hipdnn/internal/base/limit"
)

// UnmarshalMsgpack decodes one value. The library would set memory aside for any length that a list claims, and recurse
// to any depth, so it is gone through first.
func UnmarshalMsgpack(data []byte, into any) error {
	if err := skip(msgpack.NewDecoder(bytes.NewReader(data)), 1); err != nil {
		return err
	}
	return msgpack.Unmarshal(data, into)
}

func skip(d *msgpack.Decoder, depth int) error {
	items := 0
	code, err := d.PeekCode()
	switch {
	case err != nil:
	case depth > limit.Nesting:
		err = fmt.Errorf("it is nested more than %d deep", limit.Nesting)
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		items, err = d.DecodeArrayLen()
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		items, err = d.DecodeMapLen()
		items *= 2
	default:
		err = d.Skip()
	}
	for ; items > 0 && err == nil; items-- {
		err = skip(d, depth+1)
	}
	return err
}
