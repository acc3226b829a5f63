package persistence

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/procfs"

	"github.com/vtmq/vtmq/internal/message"
)

// A remark is what a note says of the things that it counts.
type remark string

const (
	notPersistent   remark = "Messages that Mosquitto had saved without the session that they were for, and that are left out"
	noSession       remark = "Subscriptions that Mosquitto had saved without their session, and that are left out"
	queuedInLeftOut remark = "Messages that waited in the sessions that are left out"
	formerBridge    remark = "Sessions of connections that mosquitto.conf no longer has, which are left out"
	anyUser         remark = "Sessions whose user the database leaves in doubt, and that go to the first client that logs in with their ID, with the rights of that client"
	noListener      remark = "Sessions whose listener is not known, and that are queued no new messages until their client is back"
	noFilters       remark = "Mosquitto does not save $share subscriptions, so clients must make those again. Sessions that have no subscription"
	beyondLimits    remark = "Topics and filters that are carried over, but that clients cannot use until limits.max_topic_length or limits.max_topic_depth is raised"
)

// leftOut is the remark on things that cannot be carried over.
func leftOut(things string, cause error) remark {
	return remark(things + " that are left out because " + cause.Error())
}

// maxExamples is the most names in one note.
const maxExamples = 5

// notes count things by what there is to say of them, in the order in which each was first said.
type notes struct {
	list     []*note
	byRemark map[remark]*note
}

type note struct {
	remark   remark
	count    int
	examples []string
	more     bool
}

// add counts things that have a name in common, which may be empty.
func (ns *notes) add(r remark, name string, count int) {
	if count == 0 {
		return
	}
	n := ns.byRemark[r]
	if n == nil {
		if ns.byRemark == nil {
			ns.byRemark = map[remark]*note{}
		}
		n = &note{remark: r}
		ns.list, ns.byRemark[r] = append(ns.list, n), n
	}
	if n.count += count; name == "" || n.more {
		return
	}
	if name = strconv.Quote(message.Clip(name)); !slices.Contains(n.examples, name) {
		if n.more = len(n.examples) == maxExamples; n.more {
			name = "and others"
		}
		n.examples = append(n.examples, name)
	}
}

func (ns *notes) sentences() (sentences []string) {
	for _, n := range ns.list {
		text := string(n.remark) + ": " + humanize.Comma(int64(n.count))
		if len(n.examples) > 0 {
			text += " (" + strings.Join(n.examples, ", ") + ")"
		}
		sentences = append(sentences, text+".")
	}
	return sentences
}

// signsOfRunning returns a note if the database may lack what Mosquitto has done since it was saved.
func (im *importer) signsOfRunning() []string {
	const advice = "What it has taken or delivered since it saved its database is not in this import. If it is running, stop it and import again."
	inUse := sync.OnceValue(listeningPorts)
	for _, l := range im.Listeners {
		if inUse()[uint64(l.Port)] {
			return []string{fmt.Sprintf("Port %d is in use, so Mosquitto seems to be still running. %s", l.Port, advice)}
		}
	}
	if !im.db.atShutdown {
		return []string{"The database was not saved at a shutdown, so Mosquitto is still running or was killed. " + advice}
	}
	return nil
}

// listeningPorts reads the TCP ports that are in use from /proc. Where there is none, it knows of no port.
func listeningPorts() map[uint64]bool {
	const stateListen = 10
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	v4, _ := proc.NetTCP()  //nolint:staticcheck // netlink is faster, but this is read once
	v6, _ := proc.NetTCP6() //nolint:staticcheck // as above
	ports := map[uint64]bool{}
	for _, socket := range slices.Concat(v4, v6) {
		if socket.St == stateListen {
			ports[socket.LocalPort] = true
		}
	}
	return ports
}
