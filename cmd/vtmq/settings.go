package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq/hooks"
	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/config"
	"github.com/vtmq/vtmq/internal/egress"
	"github.com/vtmq/vtmq/virtualtopic"
)

const defaultConfigFile = "config.yaml"

// configFlags choose the config file, and win over it.
type configFlags struct {
	file, http, data string
	listen           []string
}

func (f *configFlags) addFile(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.file, "config", "", "config `FILE` (default ./"+defaultConfigFile+", if there is one)")
}

func (f *configFlags) addStorage(cmd *cobra.Command) {
	f.addFile(cmd)
	cmd.Flags().StringVar(&f.data, "data", "", "`DIR` of the store (default data)")
}

func (f *configFlags) addAll(cmd *cobra.Command) {
	f.addStorage(cmd)
	cmd.Flags().StringArrayVar(&f.listen, "listen", nil, "MQTT `ADDR`: host:port, or an mqtt, mqtts, ws or wss URL; repeat it for several (default 127.0.0.1:1883)")
	cmd.Flags().StringVar(&f.http, "http", "", "`ADDR` for the console, /api, /metrics and /healthz, or off (default 127.0.0.1:8183)")
}

func (f *configFlags) read() (c *config.Config, err error) {
	if f.file != "" {
		c, err = config.Read(f.file)
	} else if c, err = config.Read(defaultConfigFile); errors.Is(err, fs.ErrNotExist) {
		c, err = config.Default(), nil
	}
	if err != nil {
		return nil, err
	}
	if len(f.listen) > 0 {
		if err := c.Listen(f.listen); err != nil {
			return nil, fmt.Errorf("--listen: %w", err)
		}
	}
	if f.http != "" {
		if err := c.SetHTTP(f.http); err != nil {
			return nil, fmt.Errorf("--http: %w", err)
		}
	}
	if f.data != "" {
		c.Storage.Dir = f.data
	}
	return c, nil
}

// settings are a config with every file that it names read and checked.
type settings struct {
	*config.Config
	policy       *access.Policy
	remotes      map[string]egress.Remote
	certificates []*tls.Config // for each listener; nil for a plain one
}

// operatorsWithoutLogin is worth a warning, but no refusal: removing an operator from the
// password file must take effect on SIGHUP, whatever the config still lists.
func (s *settings) operatorsWithoutLogin() []string {
	if s.Auth == nil || s.UsesCommonNames() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Auth.Operators), s.policy.HasPassword)
}

const noLoginWarning = "these operators are not in the password file, so they cannot log in"

func (f *configFlags) load() (*settings, error) {
	c, err := f.read()
	if err != nil {
		return nil, err
	}
	return loadSettings(c)
}

func loadSettings(c *config.Config) (s *settings, err error) {
	defer func() { err = c.Redact(err) }()
	if err := c.CheckExposure(); err != nil {
		return nil, err
	}
	s = &settings{Config: c, certificates: make([]*tls.Config, len(c.Listeners))}
	if s.policy, err = access.Load(c.Auth); err != nil {
		return nil, err
	}
	if s.remotes, err = egress.LoadRemotes(c.Remotes); err != nil {
		return nil, err
	}
	if c.Cluster != nil {
		if _, err := c.Cluster.TLS(); err != nil {
			return nil, err
		}
	}
	if err := s.checkExits(); err != nil {
		return nil, err
	}
	for i, l := range c.Listeners {
		if l.Endpoint().Secure() {
			if s.certificates[i], err = hooks.ReadCertificates(l.Cert, l.Key, l.ClientCA); err != nil {
				return nil, fmt.Errorf("listener %s: %w", l.Endpoint(), err)
			}
		}
	}
	return s, nil
}

// checkExits checks the file's pushes and proxies against its own remotes.
func (s *settings) checkExits() error {
	trial := egress.New(egress.Options{})
	defer trial.Close()
	trial.SetRemotes(s.remotes)
	for i, spec := range s.Rules {
		if spec.Kind == virtualtopic.Push || spec.Kind == virtualtopic.Proxy {
			if err := trial.Check(spec); err != nil {
				return s.Locate(&virtualtopic.SpecError{Index: i, Err: err})
			}
		}
	}
	return nil
}
