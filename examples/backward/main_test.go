package main

import (
	"testing"

	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func Example() {
	main()
	// Output:
	// the loss fell to under a tenth: true
}
