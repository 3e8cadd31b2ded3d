package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/testenv"
)

// raw is a request that is written by hand.
type raw struct {
	route, key, contentType string
	declared                int
	// send writes the body, or some of it.
	send func(*net.TCPConn)
}

func whole(route, key, body string) raw {
	return raw{route, key, "application/json", len(body), func(c *net.TCPConn) { _, _ = io.WriteString(c, body) }}
}

// answerTo returns the status and a problem's code, such as "413 too_large".
func (d *deployment) answerTo(r raw) string {
	conn, err := net.Dial("tcp", strings.TrimPrefix(d.url, "http://"))
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testenv.Patience))
	_, _ = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: volley\r\nAuthorization: Bearer %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n", r.route, r.key, r.contentType, r.declared)
	go r.send(conn.(*net.TCPConn))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	var problem httpapi.Problem
	if err := json.NewDecoder(io.LimitReader(response.Body, 16<<10)).Decode(&problem); err != nil {
		return "too long an answer"
	} else if problem.Code == "overloaded" && response.Header.Get("Retry-After") == "" {
		return "no Retry-After"
	}
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", problem.Code))
}

// wantHeapUnder goes by the most that the heap has ever been, which the race detector does not add to.
func (d *deployment) wantHeapUnder(ops string, megabytes float64) {
	found := regexp.MustCompile(`\ngo_memstats_heap_sys_bytes (.+)`).FindStringSubmatch(d.get("http://" + ops + "/metrics").body)
	if bytes, err := strconv.ParseFloat(found[1], 64); err != nil || bytes > megabytes*(1<<20) {
		d.Errorf("the heap has reached %s bytes", found[1])
	}
}

func TestHostileBodiesAreRefusedInBoundedMemory(t *testing.T) {
	t.Parallel()
	ops := testenv.FreeAddress(t)
	d := deploy(t, "VOLLEY_OPS_LISTEN="+ops)
	key := d.setting("VOLLEY_API_KEY")
	const list, one, plan, json, form = "POST /v1/batches", "POST /v1/messages", "POST /v1/schedules", "application/json", "multipart/form-data; boundary=b"
	const fileStart = "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n"
	silent := func(*net.TCPConn) {}
	cutOff := func(start string) func(*net.TCPConn) {
		return func(c *net.TCPConn) { _, _ = io.WriteString(c, start); _ = c.CloseWrite() }
	}
	endless := func(start, filler string, rest time.Duration) func(*net.TCPConn) {
		return func(c *net.TCPConn) {
			for _, err := io.WriteString(c, start); err == nil; time.Sleep(rest) {
				_, err = io.WriteString(c, filler)
			}
		}
	}
	letters, deep := strings.Repeat("a", 32<<10), strings.Repeat("[", 200_000)
	longRow := fileStart + "phone\n" + strings.Repeat(letters, 64) + "\r\n--b\r\nContent-Disposition: form-data; name=\"text\"\r\n\r\nHi" +
		"\r\n--b\r\nContent-Disposition: form-data; name=\"category\"\r\n\r\nnotification\r\n--b--\r\n"
	var callers sync.WaitGroup
	for name, test := range map[string]struct {
		raw
		want string
	}{
		"a list over the limit":   {raw{list, key, json, 2 << 30, silent}, "413 too_large"},
		"a message over it":       {raw{one, key, json, 1 << 29, endless(`{"text": "`, letters, 0)}, "413 too_large"},
		"an endless row":          {raw{list, key, json, 1 << 29, endless(`{"recipients": ["`, letters, 0)}, "413 row_too_long"},
		"an endless field":        {raw{list, key, form, 1 << 29, endless("--b\r\nContent-Disposition: form-data; name=\"text\"\r\n\r\n", letters, 0)}, "413 too_large"},
		"a long row in a file":    {raw{list, key, form, len(longRow), whole("", "", longRow).send}, "413 row_too_long"},
		"millions of values":      {whole(plan, key, `{"batch": {"recipients": [`+strings.Repeat("0,", 7<<20)+`0]}}`), "413 too_large"},
		"thousands of mistakes":   {whole(plan, key, `{"batch": {"recipients": [`+strings.Repeat("0,", 20_000)+`0]}}`), "422 invalid_request"},
		"a deep list":             {whole(list, key, `{"recipients": `+deep), "400 invalid_json"},
		"a deep message":          {whole(one, key, `{"vars": `+deep[:20_000]), "400 invalid_json"},
		"a list that is cut off":  {raw{list, key, json, 1000, cutOff(`{"recipients": ["13800138000"`)}, "400 cut_off"},
		"a file that is cut off":  {raw{list, key, form, 1000, cutOff(fileStart + "13800138000\n")}, "400 cut_off"},
		"a message that is so":    {raw{one, key, json, 1000, cutOff(`{"phone"`)}, "400 cut_off"},
		"a silent list":           {raw{list, key, json, 1000, silent}, "408 too_slow"},
		"a dripping file":         {raw{list, key, form, 1000, endless(fileStart, "1", 7*time.Second)}, "408 too_slow"},
		"a dripping message":      {raw{one, key, json, 1000, endless("{", " ", 7*time.Second)}, "408 too_slow"},
		"a silent one and no key": {raw{one, "", json, 1000, silent}, "401 unauthorized"},
	} {
		check := func() {
			if got := d.answerTo(test.raw); got != test.want {
				t.Errorf("%s: got %s, want %s", name, got, test.want)
			}
		}
		if test.declared == 1000 { // these only wait
			callers.Go(check)
		} else { // none of these may wait for its body's deadline
			within(t, httpapi.Silence-time.Second, name, check)
		}
	}
	callers.Wait()
	d.wantHeapUnder(ops, 128)
	if stored := testenv.Count(t, d.db, `SELECT (SELECT count(*) FROM batches) + (SELECT count(*) FROM schedules)`); stored > 0 {
		t.Errorf("%d were stored", stored)
	}
}

func TestOverloadIsRefusedAndLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	ops := testenv.FreeAddress(t)
	d := deploy(t, "VOLLEY_OPS_LISTEN="+ops)
	var keys []string
	for i := range 3 {
		d.newMerchant(fmt.Sprint("flood", i))
		keys = append(keys, d.setting("VOLLEY_API_KEY"))
	}
	// Each takes its room, and then waits for the rest of its body.
	release, answers := make(chan struct{}), make(chan string, 1000)
	flood := func(key string, callers int) {
		for range callers {
			go func() {
				answers <- d.answerTo(raw{"POST /v1/batches", key, "application/json", 1 << 20, func(c *net.TCPConn) {
					_, _ = io.WriteString(c, `{"recipients": [`+strings.Repeat(`"13800138000",`, 20_000))
					<-release
					_ = c.CloseWrite()
				}})
			}()
		}
	}
	awaitRefusal := func(want string) {
		for got := ""; got != want; {
			if got = testenv.Receive(t, answers); !strings.HasSuffix(got, " overloaded") {
				t.Fatalf("got %s", got)
			}
		}
	}
	code := whole("POST /v1/messages", keys[2], `{"category": "verification", "phone": "13800138000", "text": "1234"}`)

	flood(keys[0], 100)
	awaitRefusal("429 overloaded")
	if got := d.answerTo(code); got != "202" {
		t.Errorf("beside another's flood a login code got %s", got)
	}
	flood(keys[1], 100)
	flood(keys[2], 100)
	awaitRefusal("503 overloaded")
	close(release)
	d.wantHeapUnder(ops, 256)
	testenv.Eventually(t, "the room to come back", func() bool {
		return d.answerTo(whole("POST /v1/batches/preview", keys[0], `{"category": "notification", "text": "Hi", "recipients": [`+strings.Repeat(`"1",`, 70_000)+`"1"]}`)) == "200"
	})
}
