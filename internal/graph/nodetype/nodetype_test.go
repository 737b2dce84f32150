package nodetype

import (
	"fmt"
	"os"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualsSupportTableIsTrue(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/operations.md")
	require.NoError(t, err)
	for number, kind := range Upstream[1:] {
		op, err := kind.New()
		require.NoError(t, err)
		_, found := Of(op)
		assert.Equal(t, number+1, found)
		support := "`" + reflect.TypeOf(op).Elem().Name() + "`"
		assert.Contains(t, string(manual), fmt.Sprintf("\n| %s | %s |\n", kind.Name, support))
	}
}
