package config

import (
	"errors"
	"fmt"

	"github.com/goccy/go-yaml/ast"

	"github.com/vtmq/vtmq/internal/egress"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
)

// maxALPN is the longest name that a TLS handshake can hold.
const maxALPN = 255

func (r *reader) remotes(into *map[string]egress.Remote) setter {
	return func(node ast.Node) error {
		pairs, err := r.pairs(node)
		if len(pairs) > 0 {
			*into = map[string]egress.Remote{}
		}
		for _, pair := range pairs {
			name := keyOf(pair)
			if (*into)[name], err = r.remote(pair.Value); err != nil {
				return r.at(pair.Key, name, err)
			}
		}
		return err
	}
}

func (r *reader) remote(node ast.Node) (egress.Remote, error) {
	remote := egress.Remote{Protocol: wire.V5}
	var at endpoint.Endpoint
	err := r.mapping(keys{
		"url": r.scalar(func(text string) (err error) {
			remote.URL = text
			at, err = endpoint.Parse(text)
			return err
		}),
		"protocol": r.scalar(func(text string) error {
			switch text {
			case "5", "5.0":
			case "3.1.1":
				remote.Protocol = wire.V311
			default:
				return fmt.Errorf("%q is neither 5 nor 3.1.1", text)
			}
			return nil
		}),
		"username":  r.connectText(&remote.Username),
		"password":  r.connectText(&remote.Password),
		"client_id": r.connectText(&remote.ClientID),
		"ca":        r.path(&remote.CA),
		"cert":      r.path(&remote.Cert),
		"key":       r.path(&remote.Key),
		"max_rate":  r.count(&remote.MaxRate, 0),
		"alpn": r.scalar(func(text string) error {
			if remote.ALPN = text; text == "" || len(text) > maxALPN {
				return fmt.Errorf("it must be a protocol's name of 1 to %d bytes, such as x-amzn-mqtt-ca", maxALPN)
			}
			return nil
		}),
	})(node)
	switch {
	case err != nil:
	case remote.URL == "":
		err = errors.New("a remote needs a url, such as mqtt://broker.example:1883")
	case !at.Secure() && remote.CA+remote.Cert+remote.Key+remote.ALPN != "":
		err = fmt.Errorf("%s:// is not encrypted, so it cannot have ca, cert, key or alpn; use the scheme mqtts or wss", at.Scheme())
	case (remote.Cert == "") != (remote.Key == ""):
		err = errors.New("cert and key go together")
	case remote.Protocol == wire.V311 && remote.Password != "" && remote.Username+at.Login.Username() == "":
		err = errors.New("in MQTT 3.1.1, a password needs a username")
	}
	return remote, err
}

// connectText takes a string of a CONNECT. Its error does not quote it, as it may be a password.
func (r *reader) connectText(into *string) setter {
	return r.scalar(func(text string) error {
		if *into = text; len(text) > topic.MaxLength || !wire.ValidText([]byte(text)) {
			return fmt.Errorf("it must be UTF-8 text of at most %d bytes", topic.MaxLength)
		}
		return nil
	})
}
