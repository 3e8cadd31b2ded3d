// Package doctor checks a deployment's settings and servers, and says what to mend. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caarlos0/env/v11"

	"github.com/volley/volley"
)

// Level is how a check came out.
type Level string

// Volley works in spite of a warning, and does not keep its promises with a fault.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Fault   Level = "fault"
)

// Finding is the result of one check.
type Finding struct {
	Level   Level  `json:"level"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	Cure    string `json:"cure,omitempty"`
}

// report gathers the findings about one subject.
type report struct {
	subject  string
	findings []Finding
}

func (r *report) ok(format string, args ...any) {
	r.findings = append(r.findings, Finding{Level: OK, Subject: r.subject, Detail: fmt.Sprintf(format, args...)})
}

// when adds a finding if its condition holds, and returns the condition.
func (r *report) when(condition bool, level Level, detail, cure string) bool {
	if condition {
		r.findings = append(r.findings, Finding{level, r.subject, detail, cure})
	}
	return condition
}

func (r *report) failed(err error, cure string) bool {
	return r.when(err != nil, Fault, fmt.Sprint(err), cure)
}

func (r *report) unset(value, setting string) bool {
	return r.when(value == "", Fault, setting+" is not set", "Set it as docs/settings.md says.")
}

// inClear warns of a server on another host that is reached without TLS.
func (r *report) inClear(address string, encrypted bool, cure string) {
	if parsed, err := url.Parse(address); err == nil && parsed.Host != "" && !encrypted {
		ip, _ := netip.ParseAddr(parsed.Hostname())
		r.when(!ip.IsLoopback() && parsed.Hostname() != "localhost", Warning, "the connection is not encrypted", cure)
	}
}

const timeout = time.Minute

// Examine takes settings as NAME=value.
func Examine(ctx context.Context, environ []string) []Finding {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	settings := &report{subject: "settings"}
	config, err := volley.ParseConfig(environ)
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			settings.when(true, Fault, line, "The servers are checked once this is mended.")
		}
		return settings.findings
	}
	checkSettings(settings, config, environ)

	reports := []*report{settings, {subject: "postgresql"}, {subject: "rabbitmq"}, {subject: "redis"}, {subject: "locks"}}
	var checks sync.WaitGroup
	for i, check := range []func(context.Context, *report, volley.Config){checkDatabase, checkBroker, checkRedis, checkLocks} {
		checks.Go(func() { check(ctx, reports[i+1], config) })
	}
	checks.Wait()
	var findings []Finding
	for _, r := range reports {
		findings = append(findings, r.findings...)
	}
	return findings
}

func checkSettings(r *report, config volley.Config, environ []string) {
	known := []string{"VOLLEY_URL", "VOLLEY_API_KEY", "VOLLEY_OPERATOR_KEY"}
	fields, _ := env.GetFieldParams(&config) // they have just been parsed
	for _, field := range fields {
		known = append(known, field.Key)
	}
	for _, name := range slices.Sorted(maps.Keys(env.ToMap(environ))) {
		r.when(strings.HasPrefix(name, "VOLLEY_") && !slices.Contains(known, name), Warning, name+" is not one of Volley's", "Check its spelling in docs/settings.md.")
	}

	channels, err := config.Check()
	if !r.failed(err, "Mend the URL as docs/settings.md says.") {
		r.ok("channels: %d; AI back ends: %d; alert targets: %d", len(channels), len(config.AIBackends), len(config.AlertURLs))
		r.when(len(channels) == 0, Warning, "VOLLEY_CHANNELS is not set here", "A worker needs it: name a carrier.")
		r.when(len(channels) > 0 && channels[0].Sandbox, Warning, "the channel is the sandbox, so no message reaches a phone", "Name a carrier in VOLLEY_CHANNELS.")
	}
	r.when(len(config.AlertURLs) == 0, Warning, "alerts go only to the log and the console", "Set VOLLEY_ALERT_URLS.")

	file, err := os.CreateTemp("", "volley-doctor-")
	if !r.failed(err, "Uploads wait in the temporary folder: point TMPDIR at one that can be written.") {
		_, _ = file.Close(), os.Remove(file.Name())
	}
}
