package vtmq

import (
	"encoding/json"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/control"
)

// A Command is one of those in docs/commands.md. "vtmq help COMMAND" lists the fields that each takes.
type Command string

// These commands change the broker.
const (
	CmdForward   Command = "forward"
	CmdCopy      Command = "copy"
	CmdBind      Command = "bind"
	CmdSubscribe Command = "subscribe"
	CmdSplit     Command = "split"
	CmdPush      Command = "push"
	CmdBridge    Command = "bridge"
	CmdRecord    Command = "record"
	CmdProxy     Command = "proxy"
	CmdDescribe  Command = "describe"
	CmdTeach     Command = "teach"
	CmdRemove    Command = "remove"
	CmdApply     Command = "apply"
	CmdUndo      Command = "undo"
	CmdResend    Command = "resend"
	CmdKick      Command = "kick"
	CmdBan       Command = "ban"
	CmdUnban     Command = "unban"
	CmdQuota     Command = "quota"
	CmdReload    Command = "reload"
	CmdUser      Command = "user"
)

// These commands only read.
const (
	CmdRules     Command = "rules"
	CmdExplain   Command = "explain"
	CmdDrops     Command = "drops"
	CmdHistory   Command = "history"
	CmdClients   Command = "clients"
	CmdUsers     Command = "users"
	CmdBans      Command = "bans"
	CmdQuotas    Command = "quotas"
	CmdAside     Command = "aside"
	CmdReplay    Command = "replay"
	CmdTree      Command = "tree"
	CmdStatus    Command = "status"
	CmdTraffic   Command = "traffic"
	CmdTopics    Command = "topics"
	CmdUnrouted  Command = "unrouted"
	CmdFind      Command = "find"
	CmdRoute     Command = "route"
	CmdCluster   Command = "cluster"
	CmdPeek      Command = "peek"
	CmdMigration Command = "migration"
	CmdRemotes   Command = "remotes"
	CmdTenants   Command = "tenants"
	CmdBackup    Command = "backup"
)

type (
	// A Request has the fields of every command, under their JSON names in Go's spelling. A command refuses one that it does not take.
	Request = control.Request
	// A Reply has the fields of every command's reply.
	Reply = control.Reply
	// An Item is an entry of Request.Rules, for CmdApply. NewItem makes one.
	Item = control.Item
	// Discard is the most messages that a change may delete.
	Discard = control.Discard
	// Bytes is a size in a Request.
	Bytes = control.Bytes
)

// NewItem makes an entry for CmdApply, which checks it.
func NewItem(command Command, request Request) Item {
	return Item{Command: &control.Command{Name: string(command)}, Request: request}
}

// Run runs a command as an operator. A change is stored and in force when it returns.
func (s *Server) Run(command Command, request Request) (reply Reply, err error) {
	if !s.serving.Load() {
		return reply, ErrNotServing
	}
	encoded, err := s.node.controller.Control(broker.Caller{Operator: true, Via: "the embedding program"}, string(command), control.Encode(request), nil)
	if err == nil {
		err = json.Unmarshal(encoded, &reply)
	}
	return reply, err
}
