//go:build !linux

package harness

import (
	"errors"
	"os/exec"
)

func enterNewNamespace() (int, error) { return 0, errors.ErrUnsupported }

func endWithThread(*exec.Cmd) {}
