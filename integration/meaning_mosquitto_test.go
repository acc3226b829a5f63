package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestMeaningWithMosquittoClientsAlone(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	command := func(name, request string) string {
		return b.MustMosquitto("mosquitto_rr", "-t", "$ctrl/"+name, "-e", "$ctrl/reply", "-m", request)
	}
	publish := func(id, topic, payload string) {
		b.MustMosquitto("mosquitto_pub", "-i", id, "-q", "1", "-t", topic, "-m", payload)
	}
	receive := func(id, filter string) string {
		return b.MustMosquitto("mosquitto_sub", "-i", id, "-t", filter, "-v", "-C", "1")
	}
	command("describe", `{"topic":"`+temperatureTopic+`","open":true}`)
	command("describe", `{"topic":"`+humidityTopic+`","open":true}`)
	h.Equal(t, "find", parseMeaning(t, command("find", `{"text":{"rh":40}}`)).Topic, humidityTopic)

	publish("d7", "$me", `{"temp":21.5}`)
	h.Equal(t, "$find", receive("app", "$find/temperature/#"), "$find/temperature/"+temperatureTopic+` {"temp":21.5}`+"\n")
	rules := h.ParseReply(t, command("rules", "{}")).Rules
	if len(rules) != 1 || rules[0].Owner != "learned" {
		t.Fatalf("got the rules %v, want a learned bind", rules)
	}
	command("remove", fields("id", rules[0].ID))
	publish("d7", "$me", damp)
	publish("panel", "$ctrl/subscribe", "humidity")
	h.Equal(t, "a phrase as plain text", receive("panel", "$me/#"), "$me/"+humidityTopic+" "+damp+"\n")

	publish("d8", "$auto", violin)
	h.Equal(t, "held on a new topic", parseMeaning(t, command("topics", `{"filter":"auto/violin"}`)).Topics[0].Held, 1)
	publish("player", "$ctrl/subscribe", `{"about":"violin"}`)
	h.Equal(t, "about", receive("player", "$me"), "$me "+violin+"\n")
	publish("d9", "$me", "21.5")
	h.Equal(t, "no words", receive("app", "auto/clients/#"), "auto/clients/d9 21.5\n")

	first := b.StartMosquitto("mosquitto_rr", "-t", "$match", "-e", "$match", "-m", chessOffer)
	h.Equal(t, "$match", b.MustMosquitto("mosquitto_rr", "-t", "$match", "-e", "$match", "-m", chessAnswer), chessOffer+"\n")
	first.WaitLine(chessAnswer)
}
