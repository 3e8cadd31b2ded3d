// Command bench measures Volley's built programs beside their peers, on private
// servers, and checks each result before it counts it. docs/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/volley/volley/internal/localstack"
)

// bench is one run of the program.
type bench struct {
	// settings go to every role, and with scraped each has its metrics read.
	settings []string
	scraped  bool

	stack   *localstack.Stack
	bin     string
	runs    int
	size    int
	opsPort int
	missed  bool
}

type row struct {
	name    string
	measure func(*bench, context.Context) error
}

var rows = []row{
	{"main", (*bench).mainJob},
	{"large", (*bench).largeJob},
	{"file", (*bench).millionRowFile},
	{"stored", (*bench).storedMessages},
	{"telemetry", (*bench).telemetry},
	{"fair", (*bench).fairTurns},
	{"smpp", (*bench).smppJob},
	{"receipts", (*bench).receipts},
	{"latency", (*bench).latency},
	{"pace", (*bench).pace},
	{"limit", (*bench).limiter},
	{"lock", (*bench).locks},
	{"claim", (*bench).claims},
	{"chain", (*bench).chain},
	{"flight", (*bench).inFlight},
	{"words", (*bench).words},
	{"bans", (*bench).bans},
	{"live", (*bench).liveChanges},
	{"single", (*bench).singleMessages},
	{"costs", (*bench).costs},
}

func main() {
	if setting := os.Getenv(peerSetting); setting != "" {
		log.Fatal(servePeer(setting))
	}
	b := &bench{}
	flag.StringVar(&b.bin, "bin", "../bin", "the folder of Volley's programs")
	flag.IntVar(&b.runs, "runs", 5, "runs of each side, alternating")
	flag.IntVar(&b.size, "size", 200_000, "recipients in the main job")
	flag.IntVar(&b.opsPort, "ops-port", 0, "for pprof: the worker's port; the API and the scheduler take the next two")
	only := flag.String("only", "", "rows to run, separated by commas (default: all)")
	flag.Parse()

	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := b.run(ctx, *only); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	if b.missed {
		os.Exit(2)
	}
}

func (b *bench) run(ctx context.Context, only string) error {
	chosen := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return only != "" && !slices.Contains(strings.Split(only, ","), r.name) })
	if len(chosen) == 0 || b.runs < 1 || b.size < 1 {
		return fmt.Errorf("nothing to run for -only %q, -runs %d and -size %d", only, b.runs, b.size)
	}
	dir, err := os.MkdirTemp("", "volley-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if b.stack, err = localstack.Open(dir); err != nil {
		return err
	}
	defer b.stack.Stop()
	if err := b.stack.Start(ctx); err != nil {
		return err
	}
	fmt.Printf("%d cores, shared by the servers, the roles and this program; %s\n", runtime.NumCPU(), runtime.Version())
	for _, r := range chosen {
		if err := r.measure(b, ctx); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	return nil
}

// judge prints a result beside its target.
func (b *bench) judge(met bool, format string, args ...any) {
	verdict := "met"
	if !met {
		verdict, b.missed = "MISSED", true
	}
	fmt.Printf("  => "+format+": "+verdict+"\n", args...)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
