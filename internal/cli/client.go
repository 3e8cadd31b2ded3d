package cli

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"

	"github.com/cenkalti/backoff/v5"

	"github.com/volley/volley/internal/httpapi"
)

const (
	callTries = 4
	pageSize  = 1000
)

type client struct {
	url, key, keyName string
	transport         http.RoundTripper
}

// request is a call that may be repeated, since it carries an Idempotency-Key.
type request struct {
	method, path   string
	query          url.Values
	idempotencyKey string
	contentType    string
	body           func() io.Reader
	// saveTo, if set, takes the answer as it comes.
	saveTo io.Writer
}

func get[T any](ctx context.Context, c client, path string, query url.Values) (T, error) {
	return call[T](ctx, c, request{method: http.MethodGet, path: path, query: query})
}

// act makes a call that has no body.
func act[T any](ctx context.Context, c client, method, path string) (T, error) {
	return call[T](ctx, c, request{method: method, path: path, idempotencyKey: rand.Text()})
}

func submit[T, Body any](ctx context.Context, c client, method, path string, body Body) (answer T, err error) {
	data, err := json.Marshal(body)
	if err != nil {
		return answer, err
	}
	return call[T](ctx, c, request{
		method: method, path: path, idempotencyKey: rand.Text(),
		contentType: "application/json", body: func() io.Reader { return bytes.NewReader(data) },
	})
}

// list follows a list's pages until it has limit items, or with 0 all of them.
func list[T any](ctx context.Context, c client, path string, query url.Values, limit int) (all httpapi.Page[T], err error) {
	all.Items = []T{}
	for {
		size := pageSize
		if limit > 0 {
			size = min(size, limit-len(all.Items))
		}
		query.Set("limit", strconv.Itoa(size))
		page, err := get[httpapi.Page[T]](ctx, c, path, query)
		all.Items, all.NextCursor = append(all.Items, page.Items...), page.NextCursor
		if err != nil || page.NextCursor == nil || len(all.Items) == limit {
			return all, err
		}
		query.Set("cursor", *page.NextCursor)
	}
}

// call tries again after a lost connection or a 5xx.
func call[T any](ctx context.Context, c client, r request) (answer T, err error) {
	if c.key == "" {
		return answer, fmt.Errorf("%s is not set; an operator makes a key with volley key create, and volley dev puts its keys in .volley/env", c.keyName)
	}
	return backoff.Retry(ctx, func() (answer T, err error) {
		err = c.try(ctx, r, &answer)
		problem, refused := errors.AsType[*httpapi.Problem](err)
		if refused && (problem.Status < http.StatusInternalServerError && problem.Code != "overloaded" || problem.Code == "no_text") { // which would be paid for again
			err = backoff.Permanent(err)
		}
		return answer, err
	}, backoff.WithMaxTries(callTries))
}

func (c client) try(ctx context.Context, r request, answer any) error {
	for name, values := range r.query {
		if values[0] == "" {
			r.query.Del(name)
		}
	}
	var body io.Reader
	if r.body != nil {
		body = r.body()
	}
	address := strings.TrimSuffix(c.url, "/") + r.path + "?" + r.query.Encode()
	req, err := http.NewRequestWithContext(ctx, r.method, address, body)
	if err != nil || req.URL.Host == "" {
		return backoff.Permanent(fmt.Errorf("VOLLEY_URL is %q, not an address like http://127.0.0.1:8080", c.url))
	}
	req.Header.Set("Authorization", "Bearer "+c.key)
	if r.body != nil {
		req.Header.Set("Content-Type", r.contentType)
	}
	if r.idempotencyKey != "" {
		req.Header.Set("Idempotency-Key", r.idempotencyKey)
	}

	response, err := c.transport.RoundTrip(req)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("no API answers at %s: start it, or set VOLLEY_URL", c.url)
	} else if err != nil {
		return fmt.Errorf("call the API at %s: %w", c.url, err)
	}
	defer response.Body.Close()
	if succeeded := response.StatusCode < http.StatusMultipleChoices; succeeded && r.saveTo != nil {
		if _, err := io.Copy(r.saveTo, response.Body); err != nil {
			return backoff.Permanent(fmt.Errorf("the download was cut off: %w", err))
		}
		return nil
	} else if succeeded {
		return json.NewDecoder(response.Body).Decode(answer)
	}
	// What a proxy answers is not a problem of ours, and leaves these in place.
	problem := &httpapi.Problem{Status: response.StatusCode, Code: "http_error", Detail: c.url + " answered " + response.Status}
	_ = json.NewDecoder(response.Body).Decode(problem)
	return problem
}
