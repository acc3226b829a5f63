package access

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
)

// Settings is the auth section of the configuration, or one of its realms. Any part may be left out.
type Settings struct {
	PasswordFile   string   `yaml:"password_file" is:"path"`
	ACLFile        string   `yaml:"acl_file" is:"path"`
	Operators      []string `yaml:"operators"`
	AllowAnonymous bool     `yaml:"allow_anonymous"`
	// AdminPassword is the password, or the hash, of an operator called admin who needs no file.
	AdminPassword string           `yaml:"admin_password"`
	JWT           *TokenSettings   `yaml:"jwt"`
	HTTP          *ServiceSettings `yaml:"http"`
	// HookLogins leaves the clients that no other method knows to the
	// authentication hooks of a program that embeds the broker. They are never operators.
	HookLogins bool `yaml:"-"`
}

// AdminUser is the operator whose password is Settings.AdminPassword.
const AdminUser = "admin"

// TokenSettings say which JSON Web Tokens log a client in. The keys come from one of JWKSURL, KeyFile and Secret.
type TokenSettings struct {
	JWKSURL string `yaml:"jwks_url"`
	KeyFile string `yaml:"key_file" is:"path"`
	Secret  string `yaml:"secret"`
	// CA has the authorities to trust for JWKSURL, in place of the system's.
	CA          string `yaml:"ca" is:"path"`
	Issuer      string `yaml:"issuer"`
	Audience    string `yaml:"audience"`
	UserClaim   string `yaml:"user_claim"`
	TenantClaim string `yaml:"tenant_claim"`
	ACLClaim    string `yaml:"acl_claim"`
	// Operators are the names whose tokens make an operator, unless they have a tenant.
	Operators []string `yaml:"operators"`
}

// ServiceSettings say which HTTP service decides on logins. A zero or nil field stands for its default.
type ServiceSettings struct {
	URL string `yaml:"url"`
	// CA has the authorities to trust for URL, in place of the system's.
	CA       string         `yaml:"ca" is:"path"`
	Timeout  *time.Duration `yaml:"timeout" min:"10ms" max:"1m"`
	MaxCalls int            `yaml:"max_calls" max:"10000"`
	// CacheFor is how long an answer is remembered. Nil is the default, and 0 remembers none.
	CacheFor *time.Duration `yaml:"cache_for" max:"24h"`
	// Operators are the names that are operators when the service admits them with no tenant.
	Operators []string `yaml:"operators"`
}

// minSecret is what RFC 7518 asks of a key for HS256.
const minSecret = 32

// check never quotes a secret or a URL.
func (s *Settings) check() error {
	if t := s.JWT; t != nil {
		switch sources := slices.DeleteFunc([]string{t.JWKSURL, t.KeyFile, t.Secret}, func(source string) bool { return source == "" }); {
		case len(sources) != 1:
			return errors.New("jwt needs exactly one of jwks_url, key_file and secret")
		case t.Secret != "" && len(t.Secret) < minSecret:
			return fmt.Errorf("jwt: the secret must have at least %d bytes, since any token lets its holder guess at it", minSecret)
		case t.JWKSURL != "" && !isSecureURL(t.JWKSURL):
			return errors.New("jwt: jwks_url must be an https URL, or an http one on a loopback address")
		}
	}
	if s.HTTP != nil && !isSecureURL(s.HTTP.URL) {
		return errors.New("http: url is sent passwords, so it must be an https URL, or an http one on a loopback address")
	}
	return nil
}

func isSecureURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http" && endpoint.IsLoopback(net.JoinHostPort(u.Hostname(), "0")))
}

// HasLogins reports whether the settings alone let somebody log in with a password or a token.
func (s *Settings) HasLogins() bool {
	return s.PasswordFile != "" || s.AdminPassword != "" || s.JWT != nil || s.HTTP != nil
}

// isOperator reports whether the settings of a method list a name.
func (s *Settings) isOperator(method message.LoginMethod, name string) bool {
	return method == message.ByToken && s.JWT != nil && slices.Contains(s.JWT.Operators, name) ||
		method == message.ByService && s.HTTP != nil && slices.Contains(s.HTTP.Operators, name)
}
