package localstack

import "syscall"

const (
	utf8Locale = "C.UTF-8"
	// inheritedFolder names the folder that a child has open as its first extra file.
	inheritedFolder = "/proc/self/fd/3"
)

func signalWhenOrphaned(attr *syscall.SysProcAttr, signal syscall.Signal) { attr.Pdeathsig = signal }
