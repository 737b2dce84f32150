package hipdnn_test

import (
	"testing"

	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }
