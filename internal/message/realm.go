package message

import "strings"

// A realm is a set of logins and rights that some listeners use in place of the auth section. Two realms may
// each have a user ann, so the broker knows a realm's user as local::ann, and its anonymous clients as local::.
// Whatever is kept or compared by user, such as a session, a will, a plan or a rule, thus tells realms apart.

const (
	realmMark = "::"
	// MaxRealmLength is the most bytes in a realm's name.
	MaxRealmLength = 64
)

// IsRealmName reports whether text is a lower-case letter, and then any of those, digits, _ and -.
func IsRealmName(text string) bool {
	isOther := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' && r != '-' }
	return text != "" && len(text) <= MaxRealmLength && text[0] >= 'a' && !strings.ContainsFunc(text, isOther)
}

// RealmUser is the user that a name is in a realm. The empty realm is the auth section, and the empty name is anonymous.
func RealmUser(realm, name string) string {
	if realm == "" {
		return name
	}
	return realm + realmMark + name
}

// SplitUser undoes RealmUser.
func SplitUser(user string) (realm, name string) {
	if realm, name, found := strings.Cut(user, realmMark); found && IsRealmName(realm) {
		return realm, name
	}
	return "", user
}

// NamedUser is user, or empty if that stands for the anonymous clients of a realm.
func NamedUser(user string) string {
	if _, name := SplitUser(user); name == "" {
		return ""
	}
	return user
}
