package config

import (
	"github.com/goccy/go-yaml/ast"

	"github.com/vtmq/vtmq/internal/cluster"
)

func (r *reader) cluster(into **cluster.Settings) setter {
	s := new(cluster.Settings)
	text := func(into *string) setter {
		return r.scalar(func(text string) error {
			*into = text
			return nil
		})
	}
	set := r.mapping(keys{
		"name": text(&s.Name), "listen": text(&s.Listen), "peers": r.texts(&s.Peers), "secret": text(&s.Secret),
		"nats_url": text(&s.NATSURL), "cert": r.path(&s.Cert), "key": r.path(&s.Key), "ca": r.path(&s.CA),
	})
	return func(node ast.Node) error {
		if err := set(node); err != nil {
			return err
		}
		*into = s
		return s.Check()
	}
}
