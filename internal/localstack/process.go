package localstack

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

const stopTimeout = 20 * time.Second

// process is a child in a process group of its own, so that Ctrl-C reaches it
// only through us, after the roles have drained.
type process struct {
	cmd        *exec.Cmd
	logPath    string
	stopSignal syscall.Signal
	exited     chan struct{}
}

// command prepares a child that sees none of the caller's server settings.
func command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Env = []string{"PATH=" + filepath.Dir(path) + ":" + os.Getenv("PATH"), "LC_ALL=" + utf8Locale}
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// spawn starts cmd as one of the server's processes, with its output in a log in dir.
func (s *Server) spawn(cmd *exec.Cmd, dir string, stopSignal syscall.Signal) error {
	p := &process{
		cmd: cmd, logPath: filepath.Join(dir, filepath.Base(cmd.Path)+".log"), stopSignal: stopSignal, exited: make(chan struct{}),
	}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if p.exited, err = StartTied(cmd, stopSignal); err != nil {
		return err
	}
	s.processes = append(s.processes, p)
	return nil
}

// StartTied starts cmd so that, on Linux, it gets signal if this process dies
// without stopping it. The channel is closed when cmd has exited and been waited for.
func StartTied(cmd *exec.Cmd, signal syscall.Signal) (chan struct{}, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	signalWhenOrphaned(cmd.SysProcAttr, signal)
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The kernel watches the thread that forked, so it has to outlive the child.
		runtime.LockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
		}
	}()
	return exited, <-started
}

func (p *process) stop() {
	_ = p.cmd.Process.Signal(p.stopSignal)
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		<-p.exited
	}
}

// failure adds the end of the process's log to err.
func (p *process) failure(err error) error {
	log, _ := os.ReadFile(p.logPath)
	log = bytes.TrimSpace(log[max(0, len(log)-1500):])
	return fmt.Errorf("%s %w; %s ends:\n%s", filepath.Base(p.cmd.Path), err, p.logPath, log)
}
