// Command scheduler publishes Volley's outbox and sweeps up after failures.
package main

import "github.com/volley/volley"

func main() { volley.Main(volley.RunScheduler) }
