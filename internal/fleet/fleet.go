// Package fleet runs Volley's built programs as children, for the end-to-end
// tests and the benchmarks.
package fleet

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/volley/volley/internal/localstack"
)

const patience = 2 * time.Minute

// Fleet is a folder of programs, and the settings that they all get.
type Fleet struct {
	Bin string
	// Settings are NAME=value. The caller's own VOLLEY_ variables are never passed on.
	Settings []string
}

// Command prepares a program, with further settings.
func (f Fleet) Command(program string, settings []string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(f.Bin, program), args...)
	foreign := slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "VOLLEY_") })
	cmd.Env = slices.Concat(foreign, f.Settings, settings)
	return cmd
}

// Volley runs the command line, and returns its standard output. Its standard
// error is in the error.
func (f Fleet) Volley(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := f.Command("volley", nil, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("volley %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(stdout), err
}

// Process is a running program.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}

	mu  sync.Mutex
	log bytes.Buffer
}

// Launch starts cmd, and keeps all that it prints.
func Launch(cmd *exec.Cmd) (_ *Process, err error) {
	p := &Process{cmd: cmd}
	cmd.Stdout, cmd.Stderr = p, p
	p.exited, err = localstack.StartTied(cmd, syscall.SIGKILL)
	return p, err
}

// Start starts a role, and waits until it says that it has.
func (f Fleet) Start(role string, settings ...string) (*Process, error) {
	p, err := Launch(f.Command(role, settings))
	if err != nil {
		return nil, err
	}
	if err := p.Await(`"msg":"started"`); err != nil {
		p.Stop(syscall.SIGKILL)
		return nil, err
	}
	return p, nil
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(data)
}

// Log returns what the process has printed so far.
func (p *Process) Log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

// Await waits until the process has printed text.
func (p *Process) Await(text string) error {
	deadline := time.After(patience)
	for gone := false; !strings.Contains(p.Log(), text); {
		if gone {
			return fmt.Errorf("%s never printed %s:\n%s", filepath.Base(p.cmd.Path), text, p.Log())
		}
		select {
		case <-p.exited:
			gone = true
		case <-deadline:
			gone = true
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// Exited reports whether the process has gone.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has gone.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends a signal, waits for the exit, and returns its status: -1 for a death by signal.
func (p *Process) Stop(signal syscall.Signal) int {
	p.Signal(signal)
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.Signal(syscall.SIGKILL)
		<-p.exited
	}
	return p.cmd.ProcessState.ExitCode()
}
