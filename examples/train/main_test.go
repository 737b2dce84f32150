package main

import (
	"testing"

	"hipdnn/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func Example() {
	main()
	// Output:
	// the loss fell to under a tenth: true
}
