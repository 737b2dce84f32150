package main

import (
	"testing"

	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func Example() {
	main()
	// Output:
	// [1 0] 0 0
	// [2 0] 0.5 0
	// [3 0] 1 0
	// [4 1] 1.5 13
	// [5 2] 2 13.5
	// [6 3] 2.5 14
}
