package message

// A LoginMethod is a way to log in, other than the password file or a certificate.
type LoginMethod string

// These are in the order in which they are tried.
const (
	ByStoredUser LoginMethod = "stored"
	ByToken      LoginMethod = "token"
	ByService    LoginMethod = "service"
)

// An Admission says which method has admitted a client, and what rights its login has brought. It belongs to the
// session and is stored with it, because two logins with one user name can bring different rights.
type Admission struct {
	Method LoginMethod `json:"method"`
	// ACL is nil if the login brings no lines of its own. A stored user's lines stay with the user, where they can change.
	ACL []string `json:"acl,omitzero"`
	// Stamp stands for the password, tenant and operator's rights that a stored user had at the login.
	Stamp string `json:"stamp,omitempty"`
}
