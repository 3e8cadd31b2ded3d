package localstack

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
)

// ErrNotInstalled is wrapped by the error of a server whose program is missing.
var ErrNotInstalled = errors.New("is not installed: run `make deps`")

// packageFolders are where Debian and Homebrew keep programs that are not on PATH.
var packageFolders = []string{
	"/usr/lib/postgresql/*/bin", "/usr/lib/rabbitmq/bin",
	"/opt/homebrew/opt/postgresql@*/bin", "/opt/homebrew/opt/rabbitmq/sbin", "/opt/homebrew/opt/erlang*/bin",
	"/usr/local/opt/postgresql@*/bin", "/usr/local/opt/rabbitmq/sbin", "/usr/local/opt/erlang*/bin",
}

// debianWrapper switches to the rabbitmq user and the system's data folder.
const debianWrapper = "/usr/sbin/rabbitmq-server"

// find returns a program from PATH, or else its newest packaged version.
func find(program string) (string, error) {
	if path, err := exec.LookPath(program); err == nil && path != debianWrapper && path != "/sbin/"+program {
		return path, nil
	}
	for _, folder := range packageFolders {
		if paths, _ := filepath.Glob(filepath.Join(folder, program)); len(paths) > 0 {
			return slices.Max(paths), nil
		}
	}
	return "", fmt.Errorf("%s %w", program, ErrNotInstalled)
}
