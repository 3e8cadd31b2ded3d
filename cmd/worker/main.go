// Command worker sends Volley's messages.
package main

import "github.com/volley/volley"

func main() { volley.Main(volley.RunWorker) }
