package testkit

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// Block is fenced text in a page of the manual.
type Block struct {
	Kind string // what follows the fence: a language, and perhaps a file's name or the word apart
	Text string
}

// Blocks returns a page's blocks, in order.
func Blocks(t testing.TB, page string) (blocks []Block) {
	t.Helper()
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	for _, found := range regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, Block{found[1], found[2]})
	}
	return blocks
}
