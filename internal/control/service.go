package control

import (
	"cmp"
	"io"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
)

// A Service runs commands on a broker.
type Service struct {
	broker  *broker.Broker
	backups backups
	node    Node
}

// A Node is what commands need to know of the program around the broker.
type Node interface {
	// Remotes lists those that a proxy can name.
	Remotes() []string
	// Cluster is nil for a single node.
	Cluster() *ClusterView
	// ChangeCluster starts a change of a member, and says in words what will happen. It is called only in a cluster.
	ChangeCluster(ClusterChange) (note string, _ error)
	Matcher() Matcher
	// ReloadAll does what SIGHUP does, on every node of a cluster. It says in words what it has reloaded.
	ReloadAll() (note string, _ error)
}

// NewService makes a Service. backup writes a backup of the broker's store.
func NewService(b *broker.Broker, backup func(io.Writer) error, node Node) *Service {
	return &Service{broker: b, node: node, backups: backups{write: backup, open: map[string]*openBackup{}}}
}

// A call is one run of a command.
type call struct {
	Request
	command *Command
	caller  broker.Caller
}

// Control implements broker.Controller.
func (s *Service) Control(caller broker.Caller, name string, payload []byte, refused error) ([]byte, error) {
	members, ref, parseErr := readObject(name, payload)
	command, lookupErr := Lookup(name)
	var reply Reply
	err := cmp.Or(refused, lookupErr, parseErr)
	if err == nil {
		reply, err = s.run(call{command: command, caller: caller}, members)
	}
	if err != nil {
		reply = Reply{Error: err.Error()}
	}
	if !caller.Operator {
		reply.Revision = nil
	}
	reply.OK, reply.Ref = err == nil, ref
	return encodeFor(caller.Tenant(), reply), err
}

func (s *Service) run(c call, members []member) (_ Reply, err error) {
	if !c.caller.Operator && !c.command.ForAll {
		return Reply{}, message.Refuse(message.NotAuthorized, "only an operator may run %s", c.command.Name)
	}
	if c.Request, err = c.command.parse(members); err != nil {
		return Reply{}, err
	}
	if err := c.scope(); err != nil {
		return Reply{}, err
	}
	return c.command.run(s, c)
}
