package integration

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// explainButton is a script that gives the link in a page, and not the tab of that name.
const explainButton = `[...document.querySelectorAll('a.button')].find((a) => a.textContent === 'Explain')`

// openAsAdmin starts a broker with logins, and signs in to its console.
func openAsAdmin(t *testing.T, acl string) (*h.Broker, *tab) {
	options := withAuth(acl, "")
	options.HTTP = true
	b := h.Start(t, options)
	return b, openConsole(t, "http://admin:"+passwordOf("admin")+"@"+b.Address("http")+"/#/drops", "status of 401", "status of 409")
}

func (p *tab) valueOf(field string) string {
	p.t.Helper()
	return evaluate[string](p, `document.querySelector(%s).value`, "[name="+field+"]")
}

func TestConsoleTellsTheTruthOfDropsAndRights(t *testing.T) {
	t.Parallel()
	b, page := openAsAdmin(t, "user alice\ntopic plant/#\ntopic old/#\nuser bob\ntopic read plant/#\ntopic deny plant/secret\n")
	admin, device := b.Connect(asUser("admin", "operator")), b.Connect(asUser("alice", "device"))
	long := `{"note":"` + strings.Repeat("x", 3000) + `","temp":20}`

	page.run("a denied publish is explained as denied", func(t *testing.T, page *tab) {
		intruder := b.For(t).Connect(asUser("bob", "intruder"))
		intruder.Publish(h.Message{Topic: "plant/valve", Payload: "open\nnow", QoS: 2})
		intruder.Disconnect()
		page.visit("drops?search=intruder")
		page.waitText("Not authorized", "the ACL does not allow writing to plant/valve", "user bob")
		page.clickOn(explainButton)
		page.waitText("It would be refused", "no ACL line lets intruder (user bob) write to plant/valve")
		h.Equal(t, "the form", page.valueOf("user")+" "+page.valueOf("qos")+" "+page.valueOf("payload"), "bob 2 open\nnow")
	})

	page.run("a subscriber that the ACL denies", func(t *testing.T, page *tab) {
		b.For(t).Connect(asUser("bob", "viewer")).Subscribe(1, "plant/#")
		device.Pub("plant/secret", "1")
		page.visit("drops?client=viewer")
		page.waitText("Read denied", "denies plant/secret to viewer", "from device")
	})

	page.run("a copy whose condition is false, with a long payload", func(_ *testing.T, page *tab) {
		id := admin.MustControl("copy", `{"from":"plant/hot","to":"alarms","when":"payload.temp > 30"}`).ID
		admin.Subscribe(0, "alarms")
		device.Pub("plant/hot", long)
		page.visit("drops?topic=plant/hot")
		page.waitText("Filtered", "it did not pass the when of the copy "+id)
		page.clickOn(explainButton)
		page.waitText("The whole dropped payload")
		page.waitUntil(`/payload.temp > 30: false$/m.test(document.body.innerText)`)
	})

	page.run("the actual topic and the rule", func(_ *testing.T, page *tab) {
		id := admin.MustControl("forward", `{"from":"old/#","to":"new/#"}`).ID
		device.Pub("old/door", "")
		page.visit("drops?search=door")
		page.waitText("No subscriber", "actual topic new/door")
		page.click(id)
		page.waitText("old/#", "new/#")
	})

	page.run("what a client misses while it is away", func(t *testing.T, page *tab) {
		b.For(t).Connect(resumeAsUser("bob", "phone")).Subscribe(1, "plant/news").Disconnect()
		device.MustPublish(h.Message{Topic: "plant/news", QoS: 1, Props: h.Props{h.MessageExpiry.Int(1)}})
		page.visit("drops?client=phone&reason=expired")
		page.waitText("Its expiry interval passed", "plant/news")
		device.Publish(h.Message{Topic: "plant/news", Payload: "quick"})
		page.visit("drops?client=phone&reason=offline")
		page.clickOn(explainButton)
		page.waitText("phone is passed over: it is not connected", "No client would receive it")
	})

	page.run("the whole of a retained value", func(_ *testing.T, page *tab) {
		device.Retain("plant/hot", strings.Replace(long, "20", "40", 1))
		page.visit("topics?topic=plant/hot")
		page.clickOn(explainButton)
		page.waitText("The whole retained value", "payload.temp > 30: true")
	})

	page.run("more than 200 steps", func(t *testing.T, page *tab) {
		var copies []string
		for i := range 210 {
			copies = append(copies, fmt.Sprintf(`{"copy":{"from":"plant/wide","to":"far/%d","when":"qos > 1"}}`, i))
		}
		b.For(t).Connect(asUser("bob", "last")).Subscribe(1, "plant/wide")
		admin.MustControl("apply", asItems(copies...))
		page.visit("explain?" + url.Values{"topic": {"plant/wide"}}.Encode())
		page.waitText("last gets it as plant/wide")
		h.Equal(t, "the conditions shown", evaluate[int](page, `document.body.innerText.split('qos > 1: false').length - 1`), 210)
	})

	page.run("an operator who may read nothing", func(t *testing.T, page *tab) {
		admin.MustControl("describe", `{"topic":"plant/hot","description":"the furnace","open":true}`)
		device.Pub("plant/unheard", "private words")
		b.WriteFile("acl", "user alice\ntopic plant/#\n")
		mustReload(b)
		page.visit("topics?topic=plant/hot")
		page.waitText("You may not see this topic")
		page.waitUntil(`!/None|Closed|Nothing|furnace/.test(document.querySelector('main').innerText)`)
		page.visit("explain?text=furnace")
		page.waitText("You may not see every topic")
		page.visit("history?search=describe")
		page.waitText("the ACL does not let you read this topic")
		page.visit("drops?topic=plant/unheard")
		page.clickOn(explainButton)
		page.waitText("You may not see the dropped message’s payload")
		h.Equal(t, "the payload", page.valueOf("payload"), "")

		var reply struct {
			Error string
			Drops []struct{ ID string }
		}
		b.Ask(asUser("admin", ""), "drops", `{"topic":"plant/unheard"}`, &reply)
		for _, source := range []string{reply.Drops[0].ID, "retained"} {
			reply.Error = ""
			b.Ask(asUser("admin", ""), "explain", fmt.Sprintf(`{"topic":"plant/hot","payload_of":%q}`, source), &reply)
			h.Contains(t, "explaining with the payload of "+source, reply.Error, "does not let you read")
		}
	})

	page.run("signing out", func(t *testing.T, page *tab) {
		page.waitUntil(`document.querySelector('.account').textContent === 'Signed in as admin'`)
		evaluate[bool](page, `(fetch(location.origin + '/signed-out').then(({status}) => { window.answer = status; }), true)`)
		page.waitUntil(`window.answer === 409`) // so the page can tell while the browser holds a login
		page.click("Sign out")
		page.waitText("You are signed out", "Sign in")
		h.Equal(t, "what is left of the console", evaluate[int](page, `document.querySelectorAll('nav, .card').length`), 0)
	})
}
