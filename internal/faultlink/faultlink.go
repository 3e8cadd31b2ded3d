// Package faultlink puts a link that can be broken before a server on loopback, for the tests and the chaos run.
package faultlink

import (
	"bytes"
	"context"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"

	"github.com/volley/volley/internal/localstack"
)

// Link is a running proxy.
type Link struct {
	// URL is the server's, by way of the link.
	URL string

	proxy *toxiproxy.Proxy
	// stalled, while it is set, is closed when the stall ends.
	stalled     atomic.Pointer[chan struct{}]
	cutsCommits atomic.Bool
}

// Open puts a link before the server at serverURL. [Link.Cut] ends it.
func Open(serverURL string) (*Link, error) {
	address, err := url.Parse(serverURL)
	if err != nil {
		return nil, err
	}
	upstream := address.Host
	if address.Host, err = localstack.FreeAddress(); err != nil {
		return nil, err
	}
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l := &Link{URL: address.String(), proxy: toxiproxy.NewProxy(server, "link", address.Host, upstream)}
	for _, stream := range []string{"upstream", "downstream"} {
		added, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "gate", "stream": "` + stream + `"}`))
		if err != nil {
			return nil, err
		}
		added.Toxic.(*gate).link = l
	}
	return l, l.proxy.Start()
}

// Cut closes every connection and refuses new ones.
func (l *Link) Cut() { l.proxy.Stop() }

// DropReplies lets requests through, and swallows what the server answers.
func (l *Link) DropReplies() error {
	_, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(`{"name": "drop", "type": "timeout", "stream": "downstream"}`))
	return err
}

// Stall holds back all that is sent either way, as a network that goes silent does.
func (l *Link) Stall() { l.stalled.Store(new(make(chan struct{}))) }

// CutCommits closes a connection to PostgreSQL as soon as it has carried a COMMIT.
func (l *Link) CutCommits() { l.cutsCommits.Store(true) }

// Resume ends a stall or a cutting of commits, and keeps the connections.
func (l *Link) Resume() {
	l.cutsCommits.Store(false)
	if stalled := l.stalled.Swap(nil); stalled != nil {
		close(*stalled)
	}
}

// Mend closes every connection, and lets new ones work.
func (l *Link) Mend() error {
	l.Cut()
	l.Resume()
	_ = l.proxy.Toxics.RemoveToxic(context.Background(), "drop") // it may not be there
	// A child that was forked just before the cut has the port until its exec.
	_, err := backoff.Retry(context.Background(), func() (struct{}, error) { return struct{}{}, l.proxy.Start() },
		backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(10*time.Second))
	return err
}

// LeadTo is [Link.Mend] toward another server.
func (l *Link) LeadTo(serverURL string) error {
	address, err := url.Parse(serverURL)
	if err != nil {
		return err
	}
	l.Cut()
	l.proxy.Upstream = address.Host
	return l.Mend()
}

// gate is a toxic that stays in place. Taking toxiproxy's own latency away costs seconds for each connection that has died.
type gate struct{ link *Link }

func init() { toxics.Register("gate", new(gate)) }

func (g *gate) Pipe(stub *toxics.ToxicStub) {
	for {
		select {
		case <-stub.Interrupt:
			return
		case chunk := <-stub.Input:
			if stalled := g.link.stalled.Load(); stalled != nil {
				<-*stalled
			}
			if chunk != nil {
				stub.Output <- chunk
			}
			if chunk == nil || g.link.cutsCommits.Load() && bytes.Contains(chunk.Data, []byte("COMMIT\x00")) {
				stub.Close()
				return
			}
		}
	}
}
