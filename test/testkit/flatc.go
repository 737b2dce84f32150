package testkit

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// Flatc edits a FlatBuffer as another writer would: flatc lists it by a schema, the first match of a pattern in that
// listing is replaced, and flatc writes it again.
func Flatc(t *testing.T, schema string, data []byte, pattern, replacement string) []byte {
	t.Helper()
	flatc, dir := Tool(t, "flatc"), t.TempDir()
	binary, listing := filepath.Join(dir, "x.bin"), filepath.Join(dir, "x.json")
	require.NoError(t, os.WriteFile(binary, data, 0o600))
	Run(t, ".", flatc, "-o", dir, "--json", "--strict-json", "--raw-binary", schema, "--", binary)
	text, err := os.ReadFile(listing)
	require.NoError(t, err)
	match := regexp.MustCompile(pattern).FindIndex(text)
	require.NotNil(t, match, "%s", text)
	edited := string(text[:match[0]]) + replacement + string(text[match[1]:])
	require.NoError(t, os.WriteFile(listing, []byte(edited), 0o600))
	Run(t, ".", flatc, "-o", dir, "--binary", schema, listing)
	data, err = os.ReadFile(binary)
	require.NoError(t, err)
	return data
}
