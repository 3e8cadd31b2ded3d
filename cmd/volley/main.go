// Command volley is Volley's command line.
package main

import (
	"os"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/cli"
)

func main() { os.Exit(cli.Run(volley.UntilSignal(), os.Args[1:], os.Environ(), os.Stdout, os.Stderr)) }
