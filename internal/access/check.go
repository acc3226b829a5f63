package access

// CheckHash reports why a password file cannot hold a hash.
func CheckHash(encoded string) error {
	_, err := parseHash(encoded)
	return err
}

// CheckACL reports the first line that keeps the text of an ACL file from being loaded.
func CheckACL(text string) error {
	_, err := parseACL(text)
	return err
}
