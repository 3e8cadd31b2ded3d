package limit_test

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/limit"
)

func TestMiddleware(t *testing.T) {
	t.Parallel()
	handler := connect(t, testenv.Redis(t), limit.Config{}).Middleware(func(r *http.Request) []limit.Hit {
		return []limit.Hit{{Rule: hourly("ip", 2).Rule, Value: limit.IPValue(limit.ClientIP(r))}}
	})(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))

	for _, want := range []struct {
		from             string
		status           int
		remaining, retry string
	}{
		{"198.51.100.7:4000", 204, "1", ""},
		{"[::ffff:198.51.100.7]:5000", 204, "0", ""},
		{"198.51.100.7:6000", 429, "0", "3600"},
		{"[2001:db8::1]:1", 204, "1", ""},
		{"[2001:db8::2:3]:1", 204, "0", ""},
		{"[2001:db8:0:1::1]:1", 204, "1", ""},
	} {
		request, got := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.RemoteAddr = want.from
		handler.ServeHTTP(got, request)
		if got.Code != want.status || got.Header().Get("RateLimit-Remaining") != want.remaining ||
			len(got.Header().Get("Retry-After")) != len(want.retry) || got.Header().Get("RateLimit-Policy") != `"ip";q=2;w=3600` {
			t.Errorf("from %s: %d %v", want.from, got.Code, got.Header())
		}
	}
}

func TestClientIPBelievesOnlyTrustedProxies(t *testing.T) {
	for _, test := range []struct {
		peer      string
		forwarded []string
		want      string
	}{
		{"198.51.100.7:1", []string{"203.0.113.1"}, "198.51.100.7"},
		{"192.0.2.1:1", nil, "192.0.2.1"},
		{"192.0.2.1:1", []string{"203.0.113.1, 198.51.100.7:4000"}, "198.51.100.7"},
		{"192.0.2.1:1", []string{"203.0.113.1", "198.51.100.7, 192.0.2.2", "192.0.2.3"}, "198.51.100.7"},
		{"192.0.2.1:1", []string{"203.0.113.1, nonsense"}, "192.0.2.1"},
	} {
		request := &http.Request{RemoteAddr: test.peer, Header: http.Header{"X-Forwarded-For": test.forwarded}}
		if got := limit.ClientIP(request, netip.MustParsePrefix("192.0.2.0/24")); got.String() != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
