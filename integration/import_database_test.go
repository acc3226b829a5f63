package integration

import (
	"fmt"
	"os"
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// resumeOn connects to a session that has to be present.
func resumeOn(t *testing.T, port int, login h.Login) *h.Client {
	t.Helper()
	c := dialPort(t, port).MustConnect(login)
	h.Equal(t, "the session of "+login.ID+" is present", c.Connack.SessionPresent, true)
	return c
}

func TestExchangesThatWereOpenInMosquittoEndOnceAfterAnImport(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		version  h.Version
		restarts bool // Mosquitto loads its database and saves it again
	}{{h.V311, false}, {h.V5, false}, {h.V5, true}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			port := steadyPort(t)
			old := startOldBroker(t, port, fmt.Sprintf("allow_anonymous true\nlistener %d 127.0.0.1", port), nil)
			readerLogin, writerLogin := h.Login{Version: c.version, ID: "reader", Resume: true}, h.Login{Version: c.version, ID: "writer", Resume: true}
			reader, writer := dialPort(t, port).MustConnect(readerLogin), dialPort(t, port).MustConnect(writerLogin)
			reader.Subscribe(2, "t/#")
			deliver := func(payload string, qos byte) h.Packet {
				writer.MustPublish(h.Message{Topic: "t/out", Payload: payload, QoS: qos})
				return reader.Expect(h.PUBLISH)
			}
			released := deliver("awaits PUBCOMP", 2)
			reader.Send(h.Ack(h.PUBREC, released.ID))
			reader.Expect(h.PUBREL)
			unacknowledged := []h.Packet{deliver("awaits PUBACK", 1), deliver("awaits PUBREC", 2)}
			reader.Disconnect()
			writer.MustPublish(h.Message{Topic: "t/out", Payload: "queued 2", QoS: 2})
			writer.MustPublish(h.Message{Topic: "t/out", Payload: "queued 1", QoS: 1})

			// The writer is still connected when Mosquitto stops. It acts later as if it had missed the second PUBREC.
			answered := h.Message{Topic: "t/in", Payload: "awaits PUBREL", QoS: 2, Retain: true}
			repeated := h.Message{Topic: "t/in", Payload: "is sent again", QoS: 2}
			writer.Send(answered.Encode(c.version, 101), repeated.Encode(c.version, 102))
			writer.Expect(h.PUBREC)
			writer.Expect(h.PUBREC)
			if c.restarts {
				old.Stop()
				old.Start()
				dialPort(t, port).MustConnect(h.Login{}).Disconnect()
			}
			b, _ := importFrom(t, old)
			b.Start()

			writer, repeated.Dup = resumeOn(t, port, writerLogin), true
			writer.Send(repeated.Encode(c.version, 102))
			h.Equal(t, "the repeat is answered", writer.Expect(h.PUBREC).ID, 102)
			for _, id := range []uint16{101, 102} {
				writer.Send(h.Ack(h.PUBREL, id))
				done := writer.Expect(h.PUBCOMP)
				h.Equal(t, "the PUBCOMP's packet ID and code", [2]int{int(done.ID), int(done.Code)}, [2]int{int(id), 0})
			}
			writer.Send(h.Message{Topic: "t/in", Payload: "the packet ID is free", QoS: 2}.Encode(c.version, 101))
			writer.Expect(h.PUBREC)

			reader = resumeOn(t, port, readerLogin)
			h.Equal(t, "the packet ID of the PUBREL", reader.Expect(h.PUBREL).ID, released.ID)
			reader.Send(h.Ack(h.PUBCOMP, released.ID))
			for _, want := range unacknowledged {
				got := reader.Receive()
				want.Dup = true
				h.Equal(t, "what is sent again", fmt.Sprint(got.ID, got.Message), fmt.Sprint(want.ID, want.Message))
			}
			reader.Want("t/out queued 2", "t/out queued 1", "t/in awaits PUBREL", "t/in is sent again", "t/in the packet ID is free")
			dialPort(t, port).MustConnect(h.Login{}).Subscribe(1, "t/#").Want("t/in awaits PUBREL")
		})
	}
}

func TestAnImportKeepsPropertiesAndTheOptionsOfSubscriptions(t *testing.T) {
	t.Parallel()
	port, login := steadyPort(t), h.Login{ID: "reader", Resume: true}
	old := startOldBroker(t, port, fmt.Sprintf("allow_anonymous true\nqueue_qos0_messages true\nlistener %d 127.0.0.1", port), nil)
	reader := dialPort(t, port).MustConnect(login)
	reader.TrySubscribe(1|h.NoLocal|h.RetainAsPublished, h.Props{h.SubscriptionID.Int(70_000)}, "/t//#")
	reader.Subscribe(1, "$other/+")
	reader.Disconnect()
	props := h.Props{
		h.PayloadFormat.Int(1), h.ContentType.Str("text/plain"), h.ResponseTopic.Str("answers"), h.CorrelationData.Str("\x00\xff"),
		h.User("k", "1"), h.User("k", "2"),
	}
	writer := dialPort(t, port).MustConnect(h.Login{})
	writer.MustPublish(h.Message{Topic: "/t//a", Payload: "full", QoS: 2, Retain: true, Props: slices.Concat(props, h.Props{h.MessageExpiry.Int(1000)})})
	writer.Publish(h.Message{Topic: "$other/a", Payload: "at QoS 0"})
	writer.Ping()
	b, _ := importFrom(t, old)
	b.Start()

	wantFull := func(got h.Packet, id int) {
		t.Helper()
		h.Equal(t, "the message", fmt.Sprint(got.Line(), got.QoS, got.Retain, got.Props.Number(h.SubscriptionID)), fmt.Sprint("/t//a full", 1, true, id))
		if left := got.Props.Number(h.MessageExpiry); left < 800 || left > 1000 {
			t.Errorf("it has %d seconds left of 1000", left)
		}
		h.EqualSlices(t, "its properties", slices.DeleteFunc(got.Props, func(p h.Prop) bool { return p.ID == h.MessageExpiry || p.ID == h.SubscriptionID }), props)
	}
	reader = resumeOn(t, port, login)
	wantFull(reader.Receive(), 70_000)
	reader.Pub("/t//own", "is not sent back")
	reader.Want("$other/a at QoS 0")
	writer = dialPort(t, port).MustConnect(h.Login{}).Subscribe(1, "/t//a")
	wantFull(writer.Receive(), -1)
	writer.Retain("/t//b", "new")
	got := reader.Receive()
	h.Equal(t, "a new message", fmt.Sprint(got.Line(), got.Retain, got.Props.Number(h.SubscriptionID)), fmt.Sprint("/t//b new", true, 70_000))
}

// Mosquitto 2.0.11 saves an anonymous session with the name of the session before it.
func TestImportedSessionsKeepTheirUsersAndGainNoRights(t *testing.T) {
	t.Parallel()
	port, dir := steadyPort(t), t.TempDir()
	made := h.Run(t, h.Command{Program: h.Program(t, "mosquitto_passwd"), Args: []string{"-c", "-b", dir + "/passwd", "ann", "secret"}})
	h.Equal(t, made.String(), made.Code, 0)
	made = h.Run(t, h.Command{Program: h.Program(t, "mosquitto_passwd"), Args: []string{"-b", dir + "/passwd", "ben", "secret"}})
	h.Equal(t, made.String(), made.Code, 0)
	st.Must(t, os.WriteFile(dir+"/acl", []byte("topic public\npattern $marker/#\nuser ann\ntopic public\ntopic private\n"), 0o600))
	old := startOldBroker(t, port, fmt.Sprintf("allow_anonymous true\npassword_file %[1]s/passwd\nacl_file %[1]s/acl\nlistener %d 127.0.0.1", dir, port), nil)
	ann := h.Login{ID: "ann's", User: "ann", Password: "secret", Resume: true}
	guests := []h.Login{{ID: "guest 1", Resume: true}, {ID: "guest 2", Resume: true}}
	ben := h.Login{ID: "ben's", User: "ben", Password: "secret", Resume: true}
	for _, login := range []h.Login{ann, guests[0], guests[1], ben} {
		dialPort(t, port).MustConnect(login).Subscribe(1, "+").Disconnect()
	}
	publish := func(payload string) {
		writer := dialPort(t, port).MustConnect(h.Login{User: "ann", Password: "secret"})
		writer.Pub("public", payload)
		writer.Pub("private", payload)
	}
	publish("before")
	b, _ := importFrom(t, old)
	b.Start()
	publish("after")

	wantRefused := func(id string) {
		t.Helper()
		h.Equal(t, "the code for another user who asks for the session of "+id, dialPort(t, port).Connect(h.Login{ID: id, Resume: true}).Code, 0x87)
	}
	wantRefused(ben.ID)
	for _, guest := range guests {
		resumeOn(t, port, guest).Want("public before", "public after")
	}
	resumeOn(t, port, ann).Want("public before", "private before", "public after", "private after")
	wantRefused(ann.ID)
}

func TestWhatABridgeHadQueuedReachesItsRemoteAfterAnImport(t *testing.T) {
	t.Parallel()
	port, remotePort := steadyPort(t), steadyPort(t)
	remote := startOldBroker(t, remotePort, fmt.Sprintf("allow_anonymous true\nlistener %d 127.0.0.1", remotePort), nil)
	readerLogin := h.Login{ID: "reader", Resume: true}
	dialPort(t, remotePort).MustConnect(readerLogin).Subscribe(1, "site/#").Disconnect()
	old := startOldBroker(t, port, fmt.Sprintf(`allow_anonymous true
listener %d 127.0.0.1
connection cloud
address %s
topic home/# both 1 "" site/
topic alarms/# out 2 "" site/`, port, loopback(remotePort)), nil)
	writer := dialPort(t, port).MustConnect(h.Login{}).Subscribe(0, "$SYS/broker/connection/+/state")
	writer.ReceiveUntil("1")
	remote.Stop()
	writer.ReceiveUntil("0")
	for i, name := range []string{"home/a", "alarms/a", "home/b", "home/a"} {
		writer.MustPublish(h.Message{Topic: name, Payload: fmt.Sprint(i), QoS: 2})
	}
	b, _ := importFrom(t, old)
	b.Start()
	writer = dialPort(t, port).MustConnect(h.Login{})
	writer.Pub("home/a", "new")
	remote.Start()

	got := h.Lines(resumeOn(t, remotePort, readerLogin).ReceiveN(5))
	// Each rule has a queue of its own.
	h.EqualSlices(t, "what the remote got", slices.DeleteFunc(got, func(line string) bool { return line == "site/alarms/a 1" }),
		[]string{"site/home/a 0", "site/home/b 2", "site/home/a 3", "site/home/a new"})
}
