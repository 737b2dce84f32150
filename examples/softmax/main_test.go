package main

import (
	"testing"

	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func Example() {
	main()
	// Output:
	// [0.090 0.245 0.665 0.500 0.500 0.000]
}
