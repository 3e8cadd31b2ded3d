package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/pause"
)

const tryTimeout = 10 * time.Second

var (
	httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}, Timeout: tryTimeout}
	tries      atomic.Int64
)

// client is a caller that does as the docs say: it repeats a call, under one key, until it has an answer.
type client struct {
	nodes []*role
	key   string
}

func (c client) as(key string) client { return client{c.nodes, key} }

// do takes a route such as "GET /v1/batches". A refusal is a *httpapi.Problem.
func (c client) do(ctx context.Context, route, body, idempotencyKey string) ([]byte, error) {
	for {
		status, answer, err := c.try(ctx, route, body, idempotencyKey)
		problem := &httpapi.Problem{}
		switch {
		case err != nil, status == http.StatusServiceUnavailable:
		case status < http.StatusMultipleChoices:
			return answer, nil
		case json.Unmarshal(answer, problem) != nil || problem.Code != "overloaded":
			return nil, fmt.Errorf("%s: %d %s: %w", route, status, problem.Code, problem)
		}
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return nil, fmt.Errorf("%s: %w", route, err)
		}
	}
}

func (c client) try(ctx context.Context, route, body, idempotencyKey string) (status int, answer []byte, err error) {
	method, path, _ := strings.Cut(route, " ")
	node := c.nodes[tries.Add(1)%int64(len(c.nodes))]
	request, err := http.NewRequestWithContext(ctx, method, "http://"+node.listen+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.key}, "Content-Type": {"application/json"}, "Idempotency-Key": {idempotencyKey}}
	response, err := httpClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	var buffer bytes.Buffer
	_, err = io.Copy(&buffer, response.Body)
	return response.StatusCode, buffer.Bytes(), err
}

func call[T any](ctx context.Context, c client, route, body string) (T, error) {
	return callUnder[T](ctx, c, route, body, rand.Text())
}

func callUnder[T any](ctx context.Context, c client, route, body, idempotencyKey string) (value T, err error) {
	answer, err := c.do(ctx, route, body, idempotencyKey)
	if err == nil {
		err = json.Unmarshal(answer, &value)
	}
	return value, err
}

func list[T any](ctx context.Context, c client, path string) (items []T, err error) {
	for cursor := ""; ; {
		page, err := call[httpapi.Page[T]](ctx, c, "GET "+path+"?limit=1000"+cursor, "")
		if items = append(items, page.Items...); err != nil || page.NextCursor == nil {
			return items, err
		}
		cursor = "&cursor=" + *page.NextCursor
	}
}

// codeOf returns a refusal's code, and otherwise "".
func codeOf(err error) string {
	if problem, ok := errors.AsType[*httpapi.Problem](err); ok {
		return problem.Code
	}
	return ""
}

// await returns when done says so.
func await(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		} else if err := pause.For(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}
