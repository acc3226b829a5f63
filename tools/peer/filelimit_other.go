//go:build !unix

package peer

// shareFileLimit has nothing to do where processes inherit no limit on open files.
func shareFileLimit() error {
	return nil
}
