// Package examples holds the sample list that the demo sends.
package examples

import _ "embed"

// Customers is a made-up list with a few bad rows, and some of the sandbox's failing numbers.
//
//go:embed customers.csv
var Customers []byte
