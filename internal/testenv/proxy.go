package testenv

import (
	"testing"

	"github.com/volley/volley/internal/faultlink"
	"github.com/volley/volley/internal/localstack"
)

// Proxy is a loopback link to one of the test's servers, which the test can break.
type Proxy struct {
	*faultlink.Link
	t testing.TB
}

// NewProxy puts a proxy before the server at serverURL.
func NewProxy(t testing.TB, serverURL string) *Proxy {
	t.Helper()
	link, err := faultlink.Open(serverURL)
	Check(t, err)
	t.Cleanup(link.Cut)
	return &Proxy{link, t}
}

// DropReplies lets requests through, and swallows what the server answers.
func (p *Proxy) DropReplies() { Check(p.t, p.Link.DropReplies()) }

// Mend closes every connection, and lets new ones work.
func (p *Proxy) Mend() { Check(p.t, p.Link.Mend()) }

// LeadTo is [Proxy.Mend] toward another server.
func (p *Proxy) LeadTo(serverURL string) { Check(p.t, p.Link.LeadTo(serverURL)) }

// FreeAddress returns a loopback address on which nothing listens.
func FreeAddress(t testing.TB) string {
	t.Helper()
	address, err := localstack.FreeAddress()
	Check(t, err)
	return address
}
