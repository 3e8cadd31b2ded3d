//go:build !linux

package localstack

import "syscall"

const (
	utf8Locale      = "en_US.UTF-8"
	inheritedFolder = "" // only Linux can name one
)

func signalWhenOrphaned(*syscall.SysProcAttr, syscall.Signal) {}
