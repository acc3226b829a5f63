package peer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

const clusterSize = 3

// A Cluster is the running nodes of one broker.
type Cluster struct {
	Nodes  []*Process
	broker Broker
}

// StartCluster runs three nodes, which may not serve yet. The caller must Stop them.
func (b Broker) StartCluster(ctx context.Context) (*Cluster, error) {
	if b.join == nil {
		return nil, fmt.Errorf("%s has no cluster", b.Name)
	}
	links := make([]string, clusterSize)
	for i := range links {
		port, err := freePort()
		if err != nil {
			return nil, err
		}
		links[i] = loopback(port)
	}
	c := &Cluster{Nodes: make([]*Process, clusterSize), broker: b}
	var starts errgroup.Group // a node may be ready only once it has found the others
	for i, link := range links {
		starts.Go(func() (err error) {
			c.Nodes[i], err = b.With(b.join(nodeName(i), link, links)).Start(ctx)
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func nodeName(i int) string { return "n" + strconv.Itoa(i) }

// Farthest returns the two nodes between which a message has the longest way: those that do not lead.
func (c *Cluster) Farthest(ctx context.Context) (from, to *Process, _ error) {
	if c.broker.leads == nil {
		return c.Nodes[0], c.Nodes[1], nil
	}
	for i, node := range c.Nodes {
		if c.broker.leads(ctx, node.Server.HostPort(), nodeName(i)) {
			others := slices.Delete(slices.Clone(c.Nodes), i, i+1)
			return others[0], others[1], nil
		}
	}
	return nil, nil, errors.New("the cluster has no leader")
}

// Stop kills the nodes, and removes their folders.
func (c *Cluster) Stop() (err error) {
	for _, node := range c.Nodes {
		if node != nil {
			err = errors.Join(err, node.Stop())
		}
	}
	return err
}

func quoted(prefix string, addresses []string) string {
	return `"` + prefix + strings.Join(addresses, `", "`+prefix) + `"`
}
