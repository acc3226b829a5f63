//go:build !linux || noeventloop

package eventloop

import "errors"

// A Group has no loops in this build.
type Group struct{}

// Start returns an empty Group.
func Start() (*Group, error) { return new(Group), nil }

// Adopt always fails, and leaves conn as it is.
func (*Group) Adopt(Conn) (Socket, error) { return nil, errors.ErrUnsupported }

// Close has nothing to do.
func (*Group) Close() {}
