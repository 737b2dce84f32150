package wire

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/engine/knob"
	"hipdnn/test/testkit"
)

var knobs = []knob.Knob{
	{ID: "a.whole", Description: "Even.", Default: int64(2), Min: int64(-4), Max: int64(8), Step: 2, Deprecated: true},
	{ID: "a.listed", Default: int64(0), Min: int64(0), Max: int64(0), Step: 1, Values: []any{int64(0), int64(16)}},
	{ID: "a.number", Default: 0.5, Min: 0.0, Max: 1.0},
	{ID: "a.text", Default: "x", MaxLength: 3},
	{ID: "a.word", Default: "", Values: []any{"", "on"}},
}

// throughFlatc turns a buffer into JSON and back, by the schema.
func throughFlatc(t *testing.T, root string, data []byte) (string, []byte) {
	dir, flatc := t.TempDir(), testkit.Tool(t, "flatc")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "x.bin"), data, 0o600))
	testkit.Run(t, ".", flatc, "-o", dir, "--root-type", root, "--json", "--strict-json", "--raw-binary", "engine.fbs",
		"--", filepath.Join(dir, "x.bin"))
	testkit.Run(t, ".", flatc, "-o", dir, "--root-type", root, "--binary", "engine.fbs", filepath.Join(dir, "x.json"))
	text, err := os.ReadFile(filepath.Join(dir, "x.json"))
	require.NoError(t, err)
	data, err = os.ReadFile(filepath.Join(dir, "x.bin"))
	require.NoError(t, err)
	return string(text), data
}

func TestDetailsFollowTheSchema(t *testing.T) {
	text, data := throughFlatc(t, "EngineDetails", Details(7, "SEVEN", knobs))
	assert.Regexp(t, `(?s)"engine_id": 7.*"a.whole".*"min_value": -4.*"step": 2.*"FloatValue".*"max_length": 3.*"on"`,
		text)
	assert.Regexp(t, `"behavior_notes": \[\s+0,\s+2,\s+4\s+\],\s+"name": "SEVEN",\s+"numerical_notes": \[\s*\]`, text)
	got, err := ReadDetails(data)
	require.NoError(t, err)
	for id, values := range map[string][2]any{
		"a.whole": {-2, 3}, "a.listed": {"16", 8}, "a.number": {1, 1.5}, "a.text": {"abc", "abcd"},
		"a.word": {"on", "off"},
	} {
		_, err := knob.Settings{id: values[0]}.Resolve(got)
		require.NoError(t, err)
		_, err = knob.Settings{id: values[1]}.Resolve(got)
		require.ErrorIs(t, err, knob.ErrInvalid, id)
	}
	assert.Equal(t, knobs[0], got[0])
	for size := range len(data) / 2 {
		_, err := ReadDetails(data[:size])
		require.Error(t, err, size)
	}
}

func TestConfigsFollowTheSchema(t *testing.T) {
	want := knob.Settings{"a.whole": int64(0), "a.number": 0.25, "a.text": "abc"}
	_, data := throughFlatc(t, "EngineConfig", Config(-9, want))
	id, got, err := ReadConfig(data)
	require.NoError(t, err)
	assert.Equal(t, int64(-9), id)
	assert.Equal(t, want, got)
}
