package main

import (
	"testing"

	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func Example() {
	main()
	// Output:
	// [-0.76 0.00 1.00]
	// [-1.00 0.00 50.00]
}
