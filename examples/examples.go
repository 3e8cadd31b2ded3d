// Package examples holds the sample list that the demo sends.
package examples

import _ "embed"

// Customers is a made-up list with three bad rows, and a number that the sandbox refuses.
//
//go:embed customers.csv
var Customers []byte
