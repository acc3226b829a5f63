package access

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// rewrite replaces the text of a file, which is empty if it is missing, so that a reader
// or a power cut sees either all of the old text or all of the new.
func rewrite(path string, edit func(text string) (string, error)) error {
	path, err := followLinks(path)
	if err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	lockDir(dir)

	var text string
	old, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !old.Mode().IsRegular():
		return errors.New("it is not a regular file")
	default:
		if text, err = readText(path); err != nil {
			return err
		}
	}
	if text, err = edit(text); err != nil {
		return err
	}
	if err := replaceFile(path, text, old); err != nil {
		return err
	}
	return syncDir(dir)
}

// followLinks resolves symbolic links, even one to a file that does not exist yet.
func followLinks(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		// Split and plain joining leave ".." to be resolved after the links before it.
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode()&fs.ModeSymlink == 0 {
			return path, nil
		}
		if path, err = os.Readlink(path); err != nil {
			return "", err
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", errors.New("too many symbolic links")
}

// replaceFile gives the new file the mode and owner of old, or mode 0600 if old is nil.
func replaceFile(path, text string, old fs.FileInfo) (err error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			file.Close()
			os.Remove(file.Name())
		}
	}()
	if old != nil {
		if err := copyOwner(file, old); err != nil {
			return fmt.Errorf("keep its owner: %w", err)
		}
		if err := file.Chmod(old.Mode()); err != nil {
			return err
		}
	}
	if _, err := file.WriteString(text); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
