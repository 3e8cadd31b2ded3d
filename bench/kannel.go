package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/volley/volley/internal/fleet"
	"github.com/volley/volley/internal/localstack"
	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/sms/smpp/smpptest"
)

// The ports are the administrator's, the smsbox's, the callers' and the SMSC's.
const kannelConfig = `
group = core
admin-port = %[1]s
admin-interface = 127.0.0.1
admin-password = bench
smsbox-port = %[2]s
smsbox-interface = 127.0.0.1
store-type = file
store-location = "%[5]s/store"

group = smsc
smsc = smpp
host = 127.0.0.1
port = %[4]s
transceiver-mode = true
smsc-username = "` + smpptest.User + `"
smsc-password = "` + smpptest.Password + `"
system-type = ""
max-pending-submits = 100

group = smsbox
bearerbox-host = 127.0.0.1
sendsms-port = %[3]s
sendsms-interface = 127.0.0.1
global-sender = 10690001

group = sendsms-user
username = bench
password = bench
`

// kannel returns how many messages a second Kannel takes over HTTP and gives to an SMSC.
func kannel(ctx context.Context, smsc *smpptest.Server, size int) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	address, stop, err := startKannel(ctx, smsc)
	defer stop()
	if err != nil {
		return 0, err
	}
	var phones, calls []string
	eachRecipient(size, func(phone int, _ string, _ int) { phones = append(phones, "86"+strconv.Itoa(phone)) })
	for some := range slices.Chunk(phones, 100) {
		calls = append(calls, address+"&"+url.Values{"to": {strings.Join(some, " ")}, "text": {messageText[:60]}}.Encode())
	}

	began := time.Now()
	var callers errgroup.Group
	callers.SetLimit(4)
	for _, call := range calls {
		callers.Go(func() error {
			_, _, err := request(ctx, "", http.MethodGet, call, list{})
			return err
		})
	}
	err = callers.Wait()
	for err == nil && smsc.Stats().Parts < size {
		err = pause.For(ctx, 5*time.Millisecond)
	}
	return float64(size) / time.Since(began).Seconds(), err
}

func startKannel(ctx context.Context, smsc *smpptest.Server) (address string, stop func(), err error) {
	dir, err := os.MkdirTemp("", "volley-kannel-")
	var boxes []*fleet.Process
	stop = func() {
		for _, box := range boxes {
			box.Stop(syscall.SIGKILL)
		}
		_ = os.RemoveAll(dir)
	}
	var ports [3]string
	for i := 0; i < len(ports) && err == nil; i++ {
		address, err = localstack.FreeAddress()
		_, ports[i], _ = net.SplitHostPort(address)
	}
	if err != nil {
		return "", stop, err
	}
	carrier, _ := url.Parse(smsc.URL(""))
	config := filepath.Join(dir, "kannel.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, kannelConfig, ports[0], ports[1], ports[2], carrier.Port(), dir), 0o600); err != nil {
		return "", stop, err
	}
	for _, box := range []struct{ program, port string }{{"bearerbox", ports[1]}, {"smsbox", ports[2]}} {
		process, err := fleet.Launch(exec.Command("/usr/sbin/"+box.program, "-v", "4", config))
		if err != nil {
			return "", stop, fmt.Errorf("start Debian's kannel: %w", err)
		}
		if boxes = append(boxes, process); pause.For(ctx, 2*time.Second) != nil || strings.Contains(process.Log(), "PANIC") {
			return "", stop, fmt.Errorf("%s did not start: %s", box.program, process.Log())
		}
	}
	return "http://" + address + "/cgi-bin/sendsms?username=bench&password=bench", stop, nil
}
