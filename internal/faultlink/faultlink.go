// Package faultlink puts a link that can be broken before a server on loopback, for the tests and the chaos run.
package faultlink

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"

	"github.com/volley/volley/internal/localstack"
)

// Link is a running proxy.
type Link struct {
	// URL is the server's, by way of the link.
	URL string

	proxy *toxiproxy.Proxy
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
	return l, l.proxy.Start()
}

func (l *Link) add(toxic string) error {
	_, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(toxic))
	return err
}

// Cut closes every connection and refuses new ones.
func (l *Link) Cut() { l.proxy.Stop() }

// DropReplies lets requests through, and swallows what the server answers.
func (l *Link) DropReplies() error { return l.add(`{"type": "timeout", "stream": "downstream"}`) }

// Stall holds back all that is sent either way, as a network that goes silent does.
func (l *Link) Stall() error {
	const forLong = `"type": "latency", "attributes": {"latency": 3600000}}`
	return errors.Join(l.add(`{"stream": "upstream", `+forLong), l.add(`{"stream": "downstream", `+forLong))
}

// CutCommits closes a connection to PostgreSQL as soon as it has carried a COMMIT.
func (l *Link) CutCommits() error { return l.add(`{"type": "commit", "stream": "upstream"}`) }

// Resume ends a stall or a cutting of commits, and keeps the connections.
func (l *Link) Resume() { l.proxy.Toxics.ResetToxics(context.Background()) }

// Mend closes every connection, and lets new ones work.
func (l *Link) Mend() error {
	l.Cut()
	l.Resume()
	return l.proxy.Start()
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

type commitToxic struct{}

func init() { toxics.Register("commit", new(commitToxic)) }

func (*commitToxic) Pipe(stub *toxics.ToxicStub) {
	for {
		select {
		case <-stub.Interrupt:
			return
		case chunk := <-stub.Input:
			if chunk != nil {
				stub.Output <- chunk
			}
			if chunk == nil || bytes.Contains(chunk.Data, []byte("COMMIT\x00")) {
				stub.Close()
				return
			}
		}
	}
}
