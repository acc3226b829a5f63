package control

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/vtmq/vtmq/internal/route"
)

var directCommands = []*Command{
	{
		Name: route.RouteCommand, ForAll: true, run: (*Service).route,
		Summary: "Show how a topic's messages travel from a service that delivers directly",
		Help:    "The route is the caller's own. For another client's, use explain.",
		Example: "vtmq route orders/new",
		Fields:  []Field{{Name: "topic", Help: "the name that is published to", Required: true, Positional: true}},
	},
	{
		Name: route.RegisterCommand, ForAll: true, ForPrograms: true, run: (*Service).register,
		Summary: "Take part in direct delivery, or renew the lease",
		Fields: []Field{
			{Name: "key", Help: "the client's Ed25519 public key, in base64", Required: true},
			{Name: "address", Help: "the host:port where it listens for peers"},
			{Name: "reports", Help: "what it has sent directly since the last time", Payload: true},
		},
	},
}

var errDirectForTenant = errors.New("this broker offers no direct delivery to this client; use an ordinary MQTT client")

func (s *Service) route(c call) (Reply, error) {
	if c.caller.Tenant() != "" {
		return Reply{}, errDirectForTenant
	}
	r, err := s.broker.Direct.Route(c.caller.Connection, c.caller.Client, c.caller.Operator, c.Topic)
	return Reply{Route: r}, err
}

func (s *Service) register(c call) (Reply, error) {
	if c.caller.Tenant() != "" {
		return Reply{}, errDirectForTenant
	}
	key, err := base64.StdEncoding.DecodeString(c.Key)
	if err != nil {
		return Reply{}, errors.New("key is not base64")
	}
	var reports []route.Report
	if c.Reports != "" {
		if err := json.Unmarshal([]byte(c.Reports), &reports); err != nil {
			return Reply{}, fmt.Errorf("reports: %w", err)
		}
	}
	registration, err := s.broker.Direct.Register(c.caller.Connection, key, c.Address, reports)
	return Reply{Registration: registration}, err
}
