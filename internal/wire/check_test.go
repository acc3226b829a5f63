package wire

import (
	"reflect"
	"strings"
	"testing"
)

func connect(v Version, flags byte, rest string) []byte {
	return []byte(text("MQTT") + string([]byte{byte(v), flags, 0, 60}) + rest)
}

func TestCheckConnect(t *testing.T) {
	id, will := text("id"), text("topic")+text("payload")
	for _, test := range []struct {
		name string
		body []byte
		want wantRefusal
	}{
		{"least", connect(V311, 0x02, text("")), accepted},
		{"all fields", connect(V311, 0xF6, id+will+text("user")+text("\xff")), accepted},
		{"empty will payload and password", connect(V311, 0xC4, id+text("t")+text("")+text("u")+text("")), accepted},
		{"password alone in 5", connect(V5, 0x40, props()+id+text("p")), accepted},
		{"properties", connect(V5, 0, props("\x11\x00\x00\x00\x01", "\x21\x00\x01", "\x22\x00\x00", "\x27\x00\x00\x01\x00", "\x17\x00", "\x19\x01")+id), accepted},
		{"empty", nil, isMalformed("cut short")},
		{"reserved flag", connect(V311, 0x01, id), isMalformed("reserved flag")},
		{"will QoS without a will", connect(V311, 0x08, id), isMalformed("no will")},
		{"will retain without a will", connect(V311, 0x20, id), isMalformed("no will")},
		{"will QoS 3", connect(V311, 0x1C, id+will), isMalformed("QoS 3")},
		{"password alone in 3.1.1", connect(V311, 0x40, id+text("p")), isMalformed("no user name")},
		{"user name is not text", connect(V311, 0x80, id+text("\xff")), isMalformed("user name is not UTF-8")},
		{"user name is missing", connect(V311, 0x80, id), isMalformed("cut short")},
		{"bytes left over", connect(V311, 0, id+"xy"), isMalformed("2 bytes too many")},
		{"Receive Maximum 0", connect(V5, 0, props("\x21\x00\x00")+id), isViolation("33 cannot be 0")},
		{"Maximum Packet Size 0", connect(V5, 0, props("\x27\x00\x00\x00\x00")+id), isViolation("39 cannot be 0")},
		{"Request Problem Information 2", connect(V5, 0, props("\x17\x02")+id), isViolation("0 or 1")},
		{"Request Response Information 2", connect(V5, 0, props("\x19\x02")+id), isViolation("0 or 1")},
		{"authentication method", connect(V5, 0, props("\x15"+text("SCRAM"))+id), wantRefusal{0x8C, "not supported"}},
		{"authentication data alone", connect(V5, 0, props("\x16"+text("x"))+id), isViolation("no method")},
		{"foreign will property", connect(V5, 0x04, props()+id+props("\x23\x00\x01")+will), isMalformed("does not belong")},
		{"wildcard in the will's Response Topic", connect(V5, 0x04, props()+id+props("\x08"+text("#"))+will), isViolation("Response Topic")},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, err := CheckConnect(test.body)
			test.want.check(t, err)
		})
	}
}

func TestWillPropertiesPassThrough(t *testing.T) {
	response, user := "\x08"+text("reply"), "\x26"+text("k")+text("v")
	list := props("\x18\x00\x00\x00\x05", response, "\x02\x00\x00\x00\x09", user)
	got, err := CheckConnect(connect(V5, 0x04, props()+text("id")+list+text("t")+text("p")))
	if want := (WillProperties{[]byte(response + user), "reply", new(uint32(9))}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestCheck(t *testing.T) {
	const id = "\x00\x01"
	filter := text("a/#")
	for _, test := range []struct {
		name string
		kind Kind
		v    Version
		body string
		want wantRefusal
	}{
		{"two filters", Subscribe, V311, id + filter + "\x02" + filter + "\x00", accepted},
		{"every option", Subscribe, V5, id + props("\x0b\xff\xff\xff\x7f") + filter + "\x2e", accepted},
		{"no filter", Subscribe, V311, id, isViolation("needs a packet ID and a filter")},
		{"packet ID 0", Subscribe, V311, "\x00\x00" + filter + "\x00", isViolation("needs a packet ID")},
		{"half a packet ID", Subscribe, V311, "\x01", isMalformed("cut short")},
		{"no options", Subscribe, V5, id + props() + filter, isMalformed("cut short")},
		{"filter is cut off", Subscribe, V311, id + "\x00\x09a", isMalformed("cut short")},
		{"filter is not text", Subscribe, V311, id + text("\x00") + "\x00", isMalformed("not UTF-8")},
		{"QoS 3 in 3.1.1", Subscribe, V311, id + filter + "\x03", isMalformed("options")},
		{"No Local in 3.1.1", Subscribe, V311, id + filter + "\x04", isMalformed("options")},
		{"QoS 3 in 5", Subscribe, V5, id + props() + filter + "\x03", isViolation("options")},
		{"Retain Handling 3", Subscribe, V5, id + props() + filter + "\x30", isViolation("options")},
		{"reserved option", Subscribe, V5, id + props() + filter + "\x40", isMalformed("options")},
		{"shared with No Local", Subscribe, V5, id + props() + text("$share/g/a") + "\x04", isViolation("No Local")},
		{"Subscription Identifier 0", Subscribe, V5, id + props("\x0b\x00") + filter + "\x00", isViolation("cannot be 0")},
		{"Subscription Identifier of five bytes", Subscribe, V5, id + props("\x0b\x80\x80\x80\x80\x01") + filter + "\x00", isMalformed("property 11")},
		{"two Subscription Identifiers", Subscribe, V5, id + props("\x0b\x01\x0b\x02") + filter + "\x00", isViolation("twice")},
		{"two filters", Unsubscribe, V5, id + props() + filter + filter, accepted},
		{"no filter", Unsubscribe, V5, id + props(), isViolation("a filter")},
		{"Subscription Identifier", Unsubscribe, V5, id + props("\x0b\x01") + filter, isMalformed("does not belong")},
		{"empty", Disconnect, V5, "", accepted},
		{"code alone", Disconnect, V5, "\x04", accepted},
		{"Session Expiry Interval", Disconnect, V5, "\x00" + props("\x11\x00\x00\x00\x01"), accepted},
		{"code in 3.1.1", Disconnect, V311, "\x00", isMalformed("too many")},
		{"properties cut off", Disconnect, V5, "\x00\x05\x11", isMalformed("ends before its properties")},
		{"empty", Pingreq, V311, "", accepted},
		{"with a body", Pingreq, V311, "x", isMalformed("too many")},
		{"a second one", Connect, V311, "", isViolation("cannot send CONNECT")},
		{"from a client", Suback, V311, "", isViolation("cannot send SUBACK")},
		{"unasked", Auth, V5, "", isViolation("cannot send AUTH")},
		{"reserved", 0, V5, "", isViolation("cannot send packet type 0")},
	} {
		t.Run(test.kind.String()+" "+test.name, func(t *testing.T) {
			test.want.check(t, Check(test.kind, []byte(test.body), test.v))
		})
	}
}

func TestOnePacketHoldsBoundedFilters(t *testing.T) {
	for count, fits := range map[int]bool{MaxFilters: true, MaxFilters + 1: false} {
		err := Check(Unsubscribe, []byte("\x00\x01"+strings.Repeat(text("a"), count)), V311)
		if (err == nil) != fits {
			t.Errorf("%d filters: got %v", count, err)
		}
	}
}
