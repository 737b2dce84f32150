package main

import (
	"testing"

	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func Example() {
	main()
	// Output:
	// 3 operations became 1 kernel
	// all 802816 results match the reference
}
