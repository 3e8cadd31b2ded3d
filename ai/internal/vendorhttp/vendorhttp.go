// Package vendorhttp is what the back ends over HTTP share.
package vendorhttp

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/ai"
)

const maxAnswer = 1 << 20

// Link is a vendor's address, and a client that follows no redirect and reads no endless answer.
type Link struct {
	Base, Key string
	// MaxTokens is the option max_tokens.
	MaxTokens int64

	info   ai.Info
	client *http.Client
}

// Open reads a URL such as kind+https://KEY@HOST/v1, and the options that every back end takes beside its own.
func Open(address *url.URL, model string, maxTokens float64, own ...string) (*Link, error) {
	query, known := address.Query(), append([]string{"name", "model", "timeout", "max_tokens", "input_price", "output_price"}, own...)
	for _, option := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(known, option) {
			return nil, fmt.Errorf("unknown option %q: use %s", option, strings.Join(known, ", "))
		}
	}
	var errs []error
	number := func(option string, fallback, least float64) float64 {
		value, err := strconv.ParseFloat(cmp.Or(query.Get(option), fmt.Sprint(fallback)), 64)
		if inRange := value >= least && value <= 1e6; err != nil || !inRange {
			errs = append(errs, fmt.Errorf("%s %q: use a number from %v", option, query.Get(option), least))
		}
		return value
	}
	_, scheme, _ := strings.Cut(address.Scheme, "+")
	model = cmp.Or(query.Get("model"), model)
	l := &Link{
		Base: scheme + "://" + address.Host + strings.TrimSuffix(address.Path, "/"), Key: address.User.Username(), MaxTokens: int64(number("max_tokens", maxTokens, 1)),
		info: ai.Info{Name: cmp.Or(query.Get("name"), address.Host+"/"+model), Model: model, InputPrice: number("input_price", 0, 0), OutputPrice: number("output_price", 0, 0)},
		client: &http.Client{
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 1024, IdleConnTimeout: 30 * time.Second, ForceAttemptHTTP2: true},
		},
	}
	var err error
	if l.info.Timeout, err = time.ParseDuration(cmp.Or(query.Get("timeout"), "0s")); err != nil || l.info.Timeout < 0 {
		errs = append(errs, fmt.Errorf("timeout %q: use a duration such as 20s", query.Get("timeout")))
	}
	return l, errors.Join(errs...)
}

// Info implements part of [ai.Backend].
func (l *Link) Info() ai.Info { return l.info }

// Do makes a request.
func (l *Link) Do(request *http.Request) (*http.Response, error) {
	response, err := l.client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the address
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxAnswer)
	return response, nil
}

var codeForm = regexp.MustCompile(`^[\w.-]{1,60}$`)

// Refusal keeps a refusal's status and code. Its message is left out, since vendors quote the key in it.
func Refusal(status int, code string) error {
	return errors.New(strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, Word(code))))
}

// Word returns a vendor's code, or nothing for what is more than one.
func Word(code string) string { return codeForm.FindString(code) }
