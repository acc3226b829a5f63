//go:build unix

package peer

import "syscall"

// shareFileLimit lets child processes open as many files as this one. Go raises
// its own soft limit but hands children the original, often 1,024, unless the
// limit is set explicitly; a broker written in C could then not hold a fleet.
func shareFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}
