//go:build !docker

// These tests are about the private child processes, which containers cannot stand in for.

package e2e

import (
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fleet"
	"github.com/volley/volley/internal/testenv"
)

// startDev returns `volley dev`, and a deployment that has only the settings of its env file.
func startDev(t *testing.T, dir string) (*fleet.Process, *deployment) {
	d := &deployment{T: t, Fleet: fleet.Fleet{Bin: bin}}
	dev, err := fleet.Launch(d.Command("volley", nil, "dev", "--data", dir, "--listen", testenv.FreeAddress(t)))
	testenv.Check(t, err)
	t.Cleanup(func() { dev.Stop(syscall.SIGTERM) })
	testenv.Check(t, dev.Await("Ctrl-C"))

	path := filepath.Join(dir, "env")
	text, err := os.ReadFile(path)
	testenv.Check(t, err)
	for _, match := range regexp.MustCompile(`(?m)^export (\w+)='(.*)'$`).FindAllStringSubmatch(string(text), -1) {
		d.set(match[1], match[2])
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || len(d.Settings) != 7 {
		t.Fatalf("the env file is %v, with %d settings: %v", info, len(d.Settings), err)
	}
	return dev, d
}

func awaitSilence(t *testing.T, settings []string) {
	for _, address := range regexp.MustCompile(`\w+://\S+`).FindAllString(strings.Join(settings, " "), -1) {
		parsed, err := url.Parse(address)
		testenv.Check(t, err)
		testenv.Eventually(t, parsed.Scheme+" to stop", func() bool {
			conn, err := net.Dial("tcp", parsed.Host)
			return err != nil || conn.Close() != nil
		})
	}
}

func TestDevKeepsItsDataAndLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "with space") // below a folder that only its owner may enter
	dev, d := startDev(t, dir)
	b := d.send(people(0, 3), "--wait")
	d.wantRefusal("another Volley is using", "dev", "--data", dir)
	if status := dev.Stop(syscall.SIGINT); status != 0 {
		t.Fatalf("it exited with %d:\n%s", status, dev.Log())
	}
	awaitSilence(t, d.Settings)

	dev, again := startDev(t, dir)
	again.wantCounts(volleyJSON[batch.Batch](again, "batch", "show", b.ID.String()), counts{batch.Sent: 3})
	if again.Settings[5] != d.Settings[5] || again.Settings[6] != d.Settings[6] {
		t.Error("the keys changed")
	}
	again.wantCounts(again.send(people(3, 1), "--wait"), counts{batch.Sent: 1})
	dev.Stop(syscall.SIGTERM)
	awaitSilence(t, again.Settings)
}

func TestDemo(t *testing.T) {
	t.Parallel()
	output, err := fleet.Fleet{Bin: bin, Settings: []string{"VOLLEY_CHANNELS=broken", "VOLLEY_URL=broken"}}.Volley("demo")
	testenv.Check(t, err)
	for _, words := range []string{"Hi 张伟, order A1002", "496 sent, 1 failed, 3 skipped", "Messages  1 dead", "Replayed 1 of 1", "Messages  1 sent"} {
		if !strings.Contains(output, words) {
			t.Errorf("it never shows %q:\n%s", words, output)
		}
	}
}
