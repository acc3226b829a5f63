package vtmq

import (
	"fmt"
	"net"

	"github.com/vtmq/vtmq/internal/config"
)

// ports are the sockets that a node listens on.
type ports struct {
	http net.Listener   // nil if it is off
	mqtt []net.Listener // for each listener
}

// bindPorts binds all of a config's ports, or none.
func bindPorts(c *config.Config) (p ports, err error) {
	if c.HTTP != config.Off {
		if p.http, err = net.Listen("tcp", c.HTTP); err != nil {
			return ports{}, fmt.Errorf("cannot open the HTTP port (choose another with --http, or use --http off): %w", err)
		}
	}
	for _, l := range c.Listeners {
		socket, err := net.Listen(l.Network(), l.Endpoint().HostPort())
		if err != nil {
			p.close()
			return ports{}, fmt.Errorf("cannot listen: %w", err)
		}
		p.mqtt = append(p.mqtt, socket)
	}
	return p, nil
}

// checkPorts finds a busy port before the store is opened. It lets go of the ports again, so that
// while a node loads its store or looks for its cluster, clients are refused at once and can try another.
func checkPorts(c *config.Config) error {
	p, err := bindPorts(c)
	if err != nil {
		return err
	}
	defer p.close()
	if c.Cluster == nil || c.Cluster.Listen == "" {
		return nil
	}
	socket, err := net.Listen("tcp", c.Cluster.Listen)
	if err != nil {
		return fmt.Errorf("cluster: listen: %w", err)
	}
	return socket.Close()
}

func (p ports) close() {
	if p.http != nil {
		p.http.Close()
	}
	for _, socket := range p.mqtt {
		socket.Close()
	}
}
