package main

import (
	"testing"

	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func Example() {
	main()
	// Output:
	// 1536 results match the reference
}
