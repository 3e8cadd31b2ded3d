package localstack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// StartPostgres is a [Starter]. The server is as durable as a production one.
func StartPostgres(ctx context.Context, dir, password string) (*Server, error) {
	initdb, err := find("initdb")
	if err != nil {
		return nil, err
	}
	if initdb, err = filepath.EvalSymlinks(initdb); err != nil {
		return nil, err
	}
	cluster, err := openCluster(dir, filepath.Dir(initdb))
	if err != nil {
		return nil, err
	}
	defer cluster.folder.Close()
	if err := cluster.initialise(password); err != nil {
		return nil, err
	}
	return start(ctx, dir, 1, func(server *Server, ports []int) error {
		port := ports[0]
		server.URL = fmt.Sprintf("postgres://volley:%s@%s/postgres?sslmode=disable", password, loopback(port))
		cmd := cluster.command("postgres", "-D", cluster.path("data"), "-p", strconv.Itoa(port),
			"-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=", "-c", "max_connections=300",
			"-c", "shared_buffers=512MB", "-c", "max_wal_size=4GB")
		return server.spawn(cmd, dir, syscall.SIGINT)
	}, PingPostgres)
}

// cluster is PostgreSQL's folder, and the user who runs it there.
type cluster struct {
	folder   *os.File
	programs string
	owner    *syscall.Credential // nil for the caller
}

func openCluster(dir, programs string) (*cluster, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	c := &cluster{programs: programs}
	var err error
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		if c.owner, err = unprivilegedUser(); err != nil {
			return nil, err
		}
	}
	if err := c.give(dir); err != nil {
		return nil, err
	}
	c.folder, err = os.Open(dir)
	return c, err
}

func unprivilegedUser() (*syscall.Credential, error) {
	account, err := user.Lookup("postgres")
	if err != nil {
		if account, err = user.Lookup("nobody"); err != nil {
			return nil, fmt.Errorf("find a user for PostgreSQL: %w", err)
		}
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func (c *cluster) give(path string) error {
	if c.owner == nil {
		return nil
	}
	return os.Chown(path, int(c.owner.Uid), int(c.owner.Gid))
}

// path names a file as the server can reach it. Another user may be barred
// from the folders above, such as root's home, so it goes by the open folder.
func (c *cluster) path(name string) string {
	if c.owner != nil && inheritedFolder != "" {
		return filepath.Join(inheritedFolder, name)
	}
	return c.ownPath(name)
}

func (c *cluster) ownPath(name string) string { return filepath.Join(c.folder.Name(), name) }

func (c *cluster) command(program string, args ...string) *exec.Cmd {
	cmd := command(filepath.Join(c.programs, program), args...)
	cmd.SysProcAttr.Credential = c.owner
	cmd.ExtraFiles = []*os.File{c.folder}
	return cmd
}

// initialise makes the data folder under another name first, so that an
// interrupted start leaves none that is half made.
func (c *cluster) initialise(password string) error {
	if _, err := os.Stat(c.ownPath("data")); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := errors.Join(
		os.RemoveAll(c.ownPath("new")),
		os.WriteFile(c.ownPath("password"), []byte(password), 0o600),
		c.give(c.ownPath("password")),
	)
	if err != nil {
		return err
	}
	output, err := c.command("initdb", "-D", c.path("new"), "--username=volley", "--pwfile="+c.path("password"),
		"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w:\n%s", err, output)
	}
	return errors.Join(os.Remove(c.ownPath("password")), os.Rename(c.ownPath("new"), c.ownPath("data")))
}
