package nodetype

import (
	"fmt"
	"os"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ops"
)

func TestTheManualsSupportTableIsTrue(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/operations.md")
	require.NoError(t, err)
	for number, kind := range Upstream[1:] {
		support := "refused"
		if op, err := kind.New(); err == nil {
			_, found := Of(op)
			assert.Equal(t, number+1, found)
			support = "`" + reflect.TypeOf(op).Elem().Name() + "`"
		} else {
			assert.ErrorIs(t, err, ops.ErrUnsupported)
		}
		assert.Contains(t, string(manual), fmt.Sprintf("\n| %s | %s |\n", kind.Name, support))
	}
}
