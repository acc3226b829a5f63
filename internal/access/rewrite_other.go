//go:build !unix

package access

import (
	"io/fs"
	"os"
)

// Outside Unix a directory cannot be locked or synced, and a new file inherits its
// access rights from its directory.

func lockDir(*os.File) {}

func syncDir(*os.File) error { return nil }

func copyOwner(*os.File, fs.FileInfo) error { return nil }
