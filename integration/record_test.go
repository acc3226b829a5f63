package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A recordedLine is what vtmq replay prints for a message.
type recordedLine struct {
	Time           time.Time
	Topic, Client  string
	Payload        string
	Base64         []byte     `json:"payload_base64"`
	UserProperties [][]string `json:"user_properties"`
}

func parseRecorded(t *testing.T, output string) (lines []recordedLine) {
	t.Helper()
	for text := range strings.Lines(output) {
		var line recordedLine
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatal(err, text)
		}
		lines = append(lines, line)
	}
	return lines
}

// recordedNumbers runs vtmq replay for Numbered messages.
func recordedNumbers(t *testing.T, b *h.Broker, args ...string) (numbers []int) {
	t.Helper()
	for _, line := range parseRecorded(t, b.MustCLI(append([]string{"replay"}, args...)...)) {
		numbers = append(numbers, h.Message{Payload: line.Payload}.Number())
	}
	return numbers
}

// wantReplayed requires that a new subscription begins with these messages, each written as "topic payload" without the prefix.
func wantReplayed(t *testing.T, c *h.Client, prefix, filter string, want ...string) {
	t.Helper()
	c.Subscribe(1, prefix+filter)
	for _, line := range want {
		h.Equal(t, "the next message of "+prefix+filter, c.Receive().Line(), prefix+line)
	}
}

func TestReplayGivesThePastAndThenLiveMessages(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "rules:\n  - record: {topic: 'plant/#', keep: 7d, max_size: 2GB}\n"})
	b.MustCLI("record", "plant/+/temp") // it overlaps the first
	b.MustCLI("record", "alarms/#", "--when", "payload.level >= 3")
	device, began := b.Connect(h.Login{ID: "d7"}), time.Now().Truncate(time.Millisecond)
	device.MustPublish(h.Message{Topic: "plant/a/temp", Payload: "1", QoS: 2, Props: h.Props{h.User("unit", "C")}})
	device.Publish(h.Message{Topic: "plant/b/temp", Payload: "2"})
	device.Pub("plant/b/door", "\x00\xff")
	device.Publish(h.Message{Topic: "alarms/a", Payload: `{"level":1}`, QoS: 1})
	device.Pub("alarms/a", `{"level":3}`)

	reader := b.Connect(h.Login{}).Subscribe(1, "$replay/2h/plant/+/temp")
	first := reader.Receive()
	stamps := first.Props.All(h.UserProperty)
	at, err := time.Parse(time.RFC3339, stamps[1].Text)
	h.Equal(t, "the first", first.Line()+" "+stamps[0].Key+" "+stamps[1].Key, "$replay/2h/plant/a/temp 1 unit vtmq-time")
	h.Equal(t, "its time is when it was published", err == nil && !at.Before(began) && !at.After(time.Now()), true)
	second := reader.Receive()
	h.Equal(t, "a message of QoS 0", fmt.Sprint(second.Line(), " ", second.QoS), "$replay/2h/plant/b/temp 2 1")

	var middle string
	last := parseRecorded(t, b.MustCLI("replay", "#", "--pick", "newest", "--limit", "1"))[0].Time
	h.Eventually(t, "the clock moves", func() bool {
		now := time.Now()
		middle = now.UTC().Format(time.RFC3339Nano)
		return now.After(last.Add(time.Millisecond))
	})
	device.Pub("plant/c/temp", "3")
	h.Equal(t, "a live message", reader.Receive().Line(), "$replay/2h/plant/c/temp 3")
	old := b.Connect(h.Login{Version: h.V311, ID: "old"})
	wantReplayed(t, old, "$replay/"+middle+"/", "#", "plant/c/temp 3")
	bounded := b.Connect(h.Login{})
	wantReplayed(t, bounded, "$replay/all.."+middle+"/", "#", "plant/a/temp 1", "plant/b/temp 2", "plant/b/door \x00\xff", `alarms/a {"level":3}`)
	reader.Unsubscribe("$replay/2h/plant/+/temp")
	device.Pub("plant/c/temp", "4")
	h.Equal(t, "a live message in MQTT 3.1.1", old.Receive().Payload, "4")
	bounded.Want()
	reader.Want()
	picky := b.Connect(h.Login{})
	picky.TrySubscribe(1, h.Props{h.User("when", "payload == 3")}, "$replay/all/plant/+/temp")
	h.Equal(t, "a subscription with when", picky.Receive().Line(), "$replay/all/plant/c/temp 3")

	for filter, cause := range map[string]string{
		"$replay/2h/office/#": "no record rule covers office/#", "$replay/soon/plant/#": "neither a duration", "$replay/2h": "is written",
		"$replay/1h..2h/plant/#": "is not after", "$share/g/$replay/2h/plant/#": "cannot be shared", "$replay/#": "is written",
	} {
		h.Contains(t, "the refusal of "+filter, reader.TrySubscribe(1, nil, filter).Props.Text(h.ReasonString), cause)
	}
	wantPuback(t, device, "$replay/2h/plant/a/temp", rcNotAuthorized)
	h.Contains(t, "a copy into $replay", b.CLI("copy", "a", "$replay/a").Stderr, "reserved")
	h.Contains(t, "a bad keep", b.CLI("record", "a", "--keep", "soon").Stderr, `keep: "soon" is not a time`)
	h.Contains(t, "a command for nothing", b.CLI("replay", "office/#").Stderr, "no record rule covers")

	lines := parseRecorded(t, b.MustCLI("replay", "plant/#", "--since", "2h", "--until", middle))
	h.Equal(t, "the JSON lines", fmt.Sprintln(len(lines), lines[0].Client, lines[0].UserProperties, lines[1].Payload, lines[2].Topic, string(lines[2].Base64)), "3 d7 [[unit C]] 2 plant/b/door \x00\xff\n")
	h.Contains(t, "the rules", b.MustCLI("rules"), "keep 7d; max_size 2.0 GB; 5 messages in", "back to "+stamps[1].Text, "keep 24h")
	h.Contains(t, "the rules as YAML", b.MustCLI("rules", "--yaml"), `record: {topic: "plant/#", keep: "7d", max_size: 2000000000}`)
	h.Contains(t, "explain", b.MustCLI("explain", "plant/a/temp", "1"), "r1 (record plant/# for 7d, up to 2.0 GB) records it")
	h.Contains(t, "explain", b.MustCLI("explain", "alarms/a", `{"level":1}`), "is passed over")

	b.MustCLI("backup", b.Path("backup"))
	restored := h.Prepare(t, h.Options{Config: b.Options.Config})
	h.Equal(t, "the restore", h.Run(t, h.Command{Dir: restored.Dir, Args: []string{"restore", b.Path("backup")}}).Code, 0)
	restored.Start()
	h.Equal(t, "what a backup has", restored.MustCLI("replay", "#"), b.MustCLI("replay", "#"))
}

func TestRecordedMessagesFollowRulesAndOutlastTheirOwn(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	b.MustCLI("record", "old/#", "--keep", "7d")
	device := b.Connect(h.Login{})
	for _, payload := range []string{`{"t":10}`, `{"t":20}`, `{"t":"x"}`, `{"t":30}`} {
		device.Pub("old/a", payload)
	}
	b.Restart() // so that a dry run has no recent messages
	forward := []string{"forward", "old/#", "new/#", "--map", "{c: (.t / 10)}", "--unmap", "{t: (.c * 10)}"}
	h.Contains(t, "a dry run of map", b.MustCLI(append(forward, "--dry-run")...), "4 messages, 1 failed", "recorded", `new/a {"c":2}`)
	h.Contains(t, "a dry run of when", b.MustCLI("copy", "old/#", "hot/#", "--when", "payload.t == 20", "--dry-run"), "4 messages, 0 failed, 3 filtered", "passed")

	b.MustCLI(forward...)
	b.MustCLI("record", "new/#", "--when", "payload.c >= 5")
	device = b.Connect(h.Login{})
	device.Pub("new/a", `{"c":4}`)
	device.Pub("old/a", `{"t":50}`)
	wantReplayed(t, b.Connect(h.Login{ID: "new"}), "$replay/all/", "new/#", `new/a {"c":1}`, `new/a {"c":2}`, `new/a {"c":3}`, `new/a {"c":4}`, `new/a {"c":5}`)
	wantReplayed(t, b.Connect(h.Login{}), "$replay/all/", "old/a", `old/a {"t":10}`, `old/a {"t":20}`, `old/a {"t":"x"}`, `old/a {"t":30}`, `old/a {"t":40}`, `old/a {"t":50}`)
	h.Contains(t, "the drops", b.MustCLI("drops", "--client", "new"), "map_failed")
	h.Contains(t, "what the command leaves out", b.CLI("replay", "new/#", "--until", "now").Stderr, "some messages are left out", "the map of r2 failed")
	h.Equal(t, "what it leaves out under the name of arrival", b.CLI("replay", "old/#").Stderr, "")
	h.Contains(t, "a condition on the other name's shape", b.MustCLI("rules", "r3"), "1 message in")
	b.MustCLI("remove", "r3", "--discard")
	h.Contains(t, "a dry run of the forward's removal", b.MustCLI("remove", "r2", "--dry-run"), "could no longer be replayed under new/#", "would no longer record")
	b.MustCLI("remove", "r2")
	b.Restart()
	wantReplayed(t, b.Connect(h.Login{}), "$replay/all/", "new/#", `new/a {"c":4}`)
	b.MustCLI("undo")
	device = b.Connect(h.Login{})

	count := func() int { return len(parseRecorded(t, b.MustCLI("replay", "old/#"))) }
	h.Contains(t, "a rule that is made again", b.MustCLI("record", "old/#", "--max-size", "1MB"), "keep 7d; max_size 1.0 MB; 6 messages")
	h.Contains(t, "the history of that", b.MustCLI("history", "--limit", "1", "--json"), `"field":"max_size","before":"","after":"1000000"`)
	h.Contains(t, "a dry run of a smaller size", b.MustCLI("record", "old/#", "--max-size", "10", "--dry-run"), "oldest messages would be deleted")
	h.Contains(t, "a removal", b.MustCLI("remove", "r4"), "can be replayed until it has aged out")
	device.Publish(h.Message{Topic: "old/a", Payload: "unrecorded", QoS: 1})
	b.Restart()
	h.Equal(t, "the messages of a removed rule", count(), 6)
	b.MustCLI("undo")
	b.Connect(h.Login{}).Pub("old/a", "{}")
	h.Equal(t, "the messages after an undo", count(), 7)
	h.Contains(t, "too small a discard", b.MustCLI("remove", "r4", "--discard=2"), "nothing was deleted")
	b.MustCLI("undo")
	b.MustCLI("remove", "r4", "--discard")
	b.MustCLI("undo")
	h.Equal(t, "the messages after a discard", count(), 0)

	h.Contains(t, "a keep with no unit", b.MustCLI("record", "old/#", "--keep", "1"), "keep 1s")
	b.Connect(h.Login{}).Pub("old/a", "{}")
	b.MustCLI("remove", "r5")
	h.Eventually(t, "a removed rule goes with its last message", func() bool { return !strings.Contains(b.MustCLI("rules"), "record") })
}

// testReplayAcrossARename has readers join while the load runs, and the publisher change to the new name half way.
func testReplayAcrossARename(t *testing.T, publishAt, readAt *h.Broker) {
	const total, step = 6000, 200
	operator, device := publishAt.Connect(h.Login{}), publishAt.Connect(h.Login{})
	operator.MustControl("record", `{"topic":"line/#"}`)
	readers := map[int]struct {
		filter string
		qos    byte
	}{1000: {"line/+", 0}, 2000: {"line/7", 1}, 2800: {"+/7", 1}, 3200: {"plant/+", 2}}
	done := make(chan struct{}, len(readers))
	for n := 0; n < total; n += step {
		name := map[bool]string{true: "line/7", false: "plant/7"}[n < 4000]
		if reader, joins := readers[n]; joins {
			go t.Run(reader.filter, func(t *testing.T) {
				defer func() { done <- struct{}{} }()
				c := readAt.For(t).Connect(h.Login{}).Subscribe(reader.qos, "$replay/1h/"+reader.filter)
				c.WantNumbers(0, total)
				c.Want()
			})
		} else if n == 3000 {
			operator.MustControl("forward", `{"from":"line/#","to":"plant/#"}`)
		}
		device.PublishAll(h.Numbered(h.Message{Topic: name, QoS: 1}, n, n+step))
	}
	for range readers {
		<-done
	}
}

func TestReplayJoinsALoadAcrossARename(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	testReplayAcrossARename(t, b, b)

	all := recordedNumbers(t, b, "plant/7")
	h.Equal(t, "the CLI's pages are whole and in order", len(all) == 6000 && slices.IsSorted(all) && len(slices.Compact(all)) == 6000, true)
	newest := recordedNumbers(t, b, "line/7", "--pick", "newest")
	slices.Reverse(newest)
	h.EqualSlices(t, "the pages from the newest", newest, all)
	h.EqualSlices(t, "the newest few", recordedNumbers(t, b, "line/7", "--pick", "newest", "--limit", "3"), []int{5999, 5998, 5997})
	spread := recordedNumbers(t, b, "line/7", "--pick", "spread", "--limit", "20")
	h.Equal(t, fmt.Sprint(spread, " is spread"), len(spread) > 1 && len(spread) <= 20 && spread[0] == 0 && spread[len(spread)-1] > 1000, true)
}

// A replayReader takes Numbered messages at QoS 2, as a client does that keeps its session through any number of connections.
type replayReader struct {
	t    *testing.T
	next int
	open map[uint16]bool // the packet IDs that await PUBREL
}

func (r *replayReader) readUntil(c *h.Client, end int) {
	r.t.Helper()
	for r.next < end {
		p := c.Expect(h.PUBLISH, h.PUBREL)
		if p.Kind == h.PUBREL {
			delete(r.open, p.ID)
			c.Send(h.Ack(h.PUBCOMP, p.ID))
			continue
		}
		if !r.open[p.ID] {
			h.Equal(r.t, "the next number", p.Number(), r.next)
			r.next++
		}
		r.open[p.ID] = true
		c.Send(h.Ack(h.PUBREC, p.ID))
	}
}

func TestReplayResumesAfterAKillAndCountsWhatWasNotKept(t *testing.T) {
	t.Parallel()
	const filter = "$replay/all/log"
	b := h.Start(t, h.Options{HTTP: true})
	b.MustCLI("record", "log")
	b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "log", QoS: 1}, 0, 5000))
	b.Crash()
	login, r := h.Login{ID: "reader", Resume: true}, replayReader{t: t, open: map[uint16]bool{}}
	r.readUntil(b.Connect(login).Subscribe(2, filter), 700)
	var list struct{ Clients []struct{ Queued int } }
	b.Ask(h.Login{}, "clients", `{"client":"reader"}`, &list)
	h.Equal(t, fmt.Sprint("a stalled reader's queue of ", list.Clients[0].Queued, " is short"), list.Clients[0].Queued < 2500, true)
	b.Crash()
	r.readUntil(b.Connect(login), 3000)
	b.Crash()
	c := b.Connect(login)
	c.Send(h.Frame(h.SUBSCRIBE, 2, h.Uint16(1), []byte{0}, h.Text(filter), []byte{2})) // as most clients do when they connect
	b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "log", QoS: 1}, 5000, 5010))
	r.readUntil(c, 5010)

	b.MustCLI("record", "short", "--max-size", "20KB")
	away := h.Login{ID: "away", Resume: true}
	b.Connect(away).Subscribe(1, "$replay/all/short").Disconnect()
	h.Eventually(t, "the reader has left", func() bool { return !strings.Contains(b.MustCLI("clients", "--connected"), "away") })
	b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "short", QoS: 1, Payload: strings.Repeat("x", 100)}, 0, 1000))
	h.Eventually(t, "the recording is within its size", func() bool { return len(recordedNumbers(t, b, "short")) < 200 })
	b.Connect(away).WantNumbers(recordedNumbers(t, b, "short")[0], 1000)
	h.Contains(t, "the drops", b.MustCLI("drops", "--client", "away"), "not_kept", "were deleted before they were read")
	h.Equal(t, "the drops of the other reader", strings.Contains(b.MustCLI("drops", "--client", "reader"), "not_kept"), false)
}

func TestReplayInAClusterOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{}).startAll()
	leader, follower, other := c.roles()
	testReplayAcrossARename(t, other, follower)
	reader, r := follower.Connect(h.Login{ID: "reader", Resume: true}), replayReader{t: t, open: map[uint16]bool{}}
	r.readUntil(reader.Subscribe(2, "$replay/all/plant/7"), 1500)
	leader.Kill()
	r.readUntil(reader, 6000)
	other.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "line/7", QoS: 1}, 6000, 6010))
	r.readUntil(reader, 6010)
}

func TestReplayKeepsToRightsTenantsAndQuotas(t *testing.T) {
	t.Parallel()
	options := tenantOptions()
	b := h.Start(t, options)
	admin, site := addTenants(b, "acme", "globex"), operatorSite(t, b)
	admin.MustControl("record", `{"tenant":"acme","topic":"#","keep":"1h"}`)
	admin.MustControl("record", `{"topic":"#"}`)
	acme, globex := b.Connect(asUser("acme", "d")), b.Connect(asUser("globex", "d"))
	acme.Pub("plant/a", "of acme")
	for _, name := range []string{"plant/a", "plant/secret", "office/a", "plant/b"} {
		admin.Pub(name, "1")
	}
	wantReplayed(t, acme, "$replay/all/", "#", "plant/a of acme")
	acme.Unsubscribe("$replay/all/#")
	h.Contains(t, "another tenant's refusal", globex.TrySubscribe(1, nil, "$replay/all/#").Props.Text(h.ReasonString), "no record rule covers #,")
	h.Equal(t, "another tenant's topics are refused", globex.TrySubscribe(1, nil, "$replay/all/$tenant/acme/#").Code >= 0x80, true)
	wantSuback(t, b.Connect(asUser("alice", "")), "$replay/all/$tenant/acme/#", rcNotAuthorized)
	wantSuback(t, b.Connect(asUser("alice", "")), "$tenant/acme/$replay/all/#", rcNotAuthorized)
	wantReplayed(t, b.Connect(asUser("admin", "")), "$replay/all/", "$tenant/+/#", "$tenant/acme/plant/a of acme")

	count := func() int {
		return len(parseRecorded(t, b.CLIWith(site.env, "replay", "--tenant", "acme", "#").Stdout))
	}
	admin.MustControl("quota", `{"tenant":"acme","stored":"40KB"}`)
	acme.PublishAll(h.Numbered(h.Message{Topic: "plant/a", QoS: 1, Payload: strings.Repeat("x", 100)}, 0, 1000))
	h.Eventually(t, "the recording gives way to the quota", func() bool { return count() < 400 })
	acme.Retain("plant/a", "there is still room")

	b.WriteFile("acl", "user alice\ntopic read plant/#\ntopic deny plant/secret\n")
	b.WriteFile("config.yaml", options.Config+"  acl_file: acl\n")
	b.Restart()
	alice := b.Connect(asUser("alice", ""))
	wantSuback(t, alice, "$replay/all/office/#", rcNotAuthorized)
	wantReplayed(t, alice, "$replay/all/", "#", "plant/a 1", "plant/b 1")
}
