// Command api serves Volley's REST API.
package main

import "github.com/volley/volley"

func main() { volley.Main(volley.RunAPI) }
