package main

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

// posters post on bare connections. net/http's client would take a fifth of the machine from the server that is measured.
type posters struct {
	head string
	idle chan *poster
}

type poster struct {
	net.Conn
	answers *bufio.Reader
}

func dialPosters(address, key string, count int) (posters, error) {
	p := posters{idle: make(chan *poster, count)}
	target, err := url.Parse(address)
	if err != nil {
		return p, err
	}
	p.head = fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n", target.Path, target.Host, key)
	for range count {
		conn, err := net.Dial("tcp", target.Host)
		if err != nil {
			return p, err
		}
		_ = conn.SetDeadline(time.Now().Add(runTimeout))
		p.idle <- &poster{conn, bufio.NewReader(conn)}
	}
	return p, nil
}

// post sends a body under a new Idempotency-Key, and returns the answer if it is a success.
func (p posters) post(body string) ([]byte, error) {
	conn := <-p.idle
	defer func() { p.idle <- conn }()
	if _, err := fmt.Fprintf(conn, "%sIdempotency-Key: %s\r\nContent-Length: %d\r\n\r\n%s", p.head, rand.Text(), len(body), body); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(conn.answers, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s", response.Status, answer)
	}
	return answer, err
}

func (p posters) close() {
	for range len(p.idle) {
		_ = (<-p.idle).Close()
	}
}
