package testenv

import (
	"context"
	"net/url"
	"strings"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/volley/volley/internal/localstack"
)

// Proxy is a loopback link to one of the test's servers, which the test can break.
type Proxy struct {
	// URL is the server's, by way of the proxy.
	URL string

	t     testing.TB
	proxy *toxiproxy.Proxy
}

// NewProxy puts a proxy before the server at serverURL.
func NewProxy(t testing.TB, serverURL string) *Proxy {
	t.Helper()
	address, err := url.Parse(serverURL)
	Check(t, err)
	upstream := address.Host
	address.Host = FreeAddress(t)
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	p := &Proxy{URL: address.String(), t: t, proxy: toxiproxy.NewProxy(server, "link", address.Host, upstream)}
	Check(t, p.proxy.Start())
	t.Cleanup(p.Cut)
	return p
}

// Cut closes every connection and refuses new ones.
func (p *Proxy) Cut() { p.proxy.Stop() }

// DropReplies lets requests through, and swallows what the server answers.
func (p *Proxy) DropReplies() {
	_, err := p.proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "timeout", "stream": "downstream"}`))
	Check(p.t, err)
}

// Mend closes every connection, and lets new ones work.
func (p *Proxy) Mend() {
	p.proxy.Stop()
	p.proxy.Toxics.ResetToxics(context.Background())
	Check(p.t, p.proxy.Start())
}

// LeadTo is [Proxy.Mend] toward another server.
func (p *Proxy) LeadTo(serverURL string) {
	address, err := url.Parse(serverURL)
	Check(p.t, err)
	p.Cut()
	p.proxy.Upstream = address.Host
	p.Mend()
}

// FreeAddress returns a loopback address on which nothing listens.
func FreeAddress(t testing.TB) string {
	t.Helper()
	address, err := localstack.FreeAddress()
	Check(t, err)
	return address
}
