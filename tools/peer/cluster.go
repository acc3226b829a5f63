package peer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const clusterSize = 3

// A Cluster is the running nodes of one broker.
type Cluster struct {
	Nodes  []*Process
	broker Broker
	// endDelays closes what holds back the links between the nodes.
	endDelays context.CancelFunc
}

// ClusterOptions say how a cluster differs from an empty one on loopback.
type ClusterOptions struct {
	// RoundTrip is added between each two nodes.
	RoundTrip time.Duration
	// Seed, if not empty, is a folder that is moved to become the first node's. It must be under TMPDIR.
	Seed string
}

// StartCluster runs three nodes, which may not serve yet. The caller must Stop them.
func (b Broker) StartCluster(ctx context.Context, o ClusterOptions) (*Cluster, error) {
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
	delays, endDelays := context.WithCancel(ctx)
	c := &Cluster{Nodes: make([]*Process, clusterSize), broker: b, endDelays: endDelays}
	var starts errgroup.Group // a node may be ready only once it has found the others
	for i, link := range links {
		starts.Go(func() (err error) {
			all := slices.Clone(links)
			for other := range all {
				if other != i && o.RoundTrip > 0 && err == nil {
					all[other], err = delayedAddress(delays, links[other], o.RoundTrip/2)
				}
			}
			node := b.With(b.join(nodeName(i), link, all))
			if i == 0 {
				node.data = o.Seed
			}
			if err == nil {
				c.Nodes[i], err = node.Start(ctx)
			}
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
	defer c.endDelays()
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
