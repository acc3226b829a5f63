package harness

import (
	"os/exec"
	"syscall"
)

// enterNewNamespace moves the calling thread, and returns its ID.
func enterNewNamespace() (int, error) { return syscall.Gettid(), syscall.Unshare(syscall.CLONE_NEWNET) }

// endWithThread has the process killed when the thread that starts it ends.
func endWithThread(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
