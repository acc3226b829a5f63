// This program embeds a broker, adds a hook, and renames a topic under a publisher.
package main

import (
	"bytes"
	"fmt"
	"log"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq"
)

type upperCase struct{ mqtt.HookBase }

func (*upperCase) Provides(event byte) bool { return event == mqtt.OnPublish }

func (*upperCase) OnPublish(_ *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	pk.Payload = bytes.ToUpper(pk.Payload)
	return pk, nil
}

func main() {
	options := vtmq.DefaultOptions()
	options.Listeners[0].URL, options.HTTP = "mqtt://127.0.0.1:0", vtmq.Off // any free port, and no console
	server, err := vtmq.New(options)
	check(err)
	defer server.Close()
	check(server.AddHook(new(upperCase), nil))
	check(server.Serve())

	_, err = server.Run(vtmq.CmdForward, vtmq.Request{From: "old/#", To: []string{"new/#"}})
	check(err)
	received := make(chan vtmq.Message, 1)
	_, err = server.Subscribe("new/#", func(m vtmq.Message) { received <- m })
	check(err)
	check(server.Publish(vtmq.Message{Topic: "old/door", Payload: []byte("open"), QoS: 1}))
	m := <-received
	fmt.Printf("%s %s\n", m.Topic, m.Payload) // new/door OPEN
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
