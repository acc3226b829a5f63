package access

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxCredential is the longest user name or password, in bytes, that MQTT can carry.
const MaxCredential = 65535

// CheckUser reports why a password file cannot hold a user name.
func CheckUser(name string) error {
	switch {
	case name == "" || len(name) > MaxCredential:
		return fmt.Errorf("a user name must have 1 to %d bytes", MaxCredential)
	case !utf8.ValidString(name):
		return errors.New("a user name must be UTF-8")
	case strings.Contains(name, ":") || strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("a user name cannot hold a colon or a control character")
	case content(name) != name || strings.HasPrefix(name, "\uFEFF"):
		return errors.New("a user name cannot start with #, a space or a byte order mark, or end with a space")
	}
	return nil
}

// CheckPassword reports why no client could log in with a password.
func CheckPassword(password string) error {
	if password == "" {
		return errors.New("the password is empty")
	}
	if len(password) > MaxCredential {
		return fmt.Errorf("a password cannot be longer than %d bytes", MaxCredential)
	}
	return nil
}

// SetPassword adds a user to a password file or changes their password, and reports
// whether it added one. It creates a missing file. Other lines are kept without being
// checked, so that a file that does not load can be mended one user at a time.
func SetPassword(path, user string, password []byte) (added bool, err error) {
	if err := CheckUser(user); err != nil {
		return false, err
	}
	if err := CheckPassword(string(password)); err != nil {
		return false, err
	}
	entry := user + ":" + newHash(password)
	err = rewrite(path, func(text string) (string, error) {
		newline := "\n"
		if strings.Contains(text, "\r\n") {
			newline = "\r\n"
		}
		text, found := replaceUser(text, user, entry+newline)
		if found {
			return text, nil
		}
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += newline
		}
		added = true
		return text + entry + newline, nil
	})
	if err != nil {
		return false, fmt.Errorf("password file %s: %w", path, err)
	}
	return added, nil
}

// DeleteUser removes a user from a password file.
func DeleteUser(path, user string) error {
	err := rewrite(path, func(text string) (string, error) {
		text, found := replaceUser(text, user, "")
		if !found {
			return "", fmt.Errorf("there is no user %q", user)
		}
		return text, nil
	})
	if err != nil {
		return fmt.Errorf("password file %s: %w", path, err)
	}
	return nil
}

// replaceUser puts replacement in place of the user's first line, and drops any others.
func replaceUser(text, user, replacement string) (edited string, found bool) {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if name, _, ok := splitEntry(content(line)); !ok || name != user {
			out.WriteString(line)
		} else if !found {
			out.WriteString(replacement)
			found = true
		}
	}
	return out.String(), found
}
