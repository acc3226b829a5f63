package semantic

import (
	"bytes"
	"testing"
)

func outlineOf(payload string) Text { return plain.Text("", AppendOutline(nil, []byte(payload))) }

func TestOutlinesResembleEachOther(t *testing.T) {
	for _, test := range []struct {
		first        string
		like, unlike []string
	}{
		{`{"temperature":20}`,
			[]string{`{"temp":-3.5}`, `{ "temperature" : 2, "battery":9, "status":"low"}`, `{"temperature":2,"humidity":4}`, "temperature: 21C", `{temperature:"2"}`},
			[]string{`{"smoke":true}`, `{"battery":9}`, "smoke", `["smoke"]`, `{smoke:"yes"}`, `{"reading":"smoke"}`, `{"temp":1,"smoke":true,"siren":true}`}},
		{`{"location":"hall","vendor":"acme","deviceId":"a7","temperature":20}`,
			[]string{`{"location":"attic","vendor":"acme","deviceId":"b8","temperature":2}`},
			[]string{`{"location":"hall","vendor":"acme","deviceId":"a7","smoke":true}`}},
		{`{"site":"hall","sensorType":"temperature","value":20}`,
			[]string{`{"site":"hall","sensorType":"temperature","value":"21.5"}`},
			[]string{`{"site":"hall","sensorType":"smoke","value":20}`}},
		{`{"t":"co2","v":400}`, []string{`{"t":"co2","v":9}`}, []string{`{"t":"co","v":400}`}},
		{`{"lock":"locked"}`, []string{`{"lock":"jammed"}`}, []string{`{"event":"smoke"}`}},
		{`{"state":"ON"}`, []string{`{"state":"OFF"}`}, []string{`{"smoke":"OFF"}`}},
		{"the garage door is open", []string{"garage door closed at 12:30"}, []string{"the garage window is open"}},
		{`{"温度":20}`, []string{`{"\u6e29\u5ea6":3}`, "温度21", `{"temp":1}`}, []string{`{"烟雾":true}`, "电梯故障"}},
	} {
		// A learned bind stores the sample.
		first := message(outlineOf(test.first).Sample())
		for _, payload := range append(test.like, test.first) {
			if !outlineOf(payload).Resembles(first) {
				t.Errorf("%s is not like %s", payload, test.first)
			}
		}
		for _, payload := range test.unlike {
			if text := outlineOf(payload); !text.Usable() || text.Resembles(first) {
				t.Errorf("%s is like %s, or has no words", payload, test.first)
			}
		}
	}
}

func TestReadingsLeaveTheOutlineAsItIs(t *testing.T) {
	for first, second := range map[string]string{
		`{"temp":21.5,"ok":true,"id":"x7k2q","at":"2026-01-02T03:04:05Z","mode":"heat","log":[1,2]}`: `{"temp":-3,"ok":false,"id":"zz9p","at":"2027-11-12T13:14:15Z","mode":"cool","log":[]}`,
		"temp=21.5C at 2026-01-02T03:04:05Z": "temp=7C at 2027-11-12T13:14:15Z",
		"[1,2,3]":                            "[40.5]",
		"\x00\xff\x01":                       "\x01words\xfe",
	} {
		if a, b := AppendOutline(nil, []byte(first)), AppendOutline(nil, []byte(second)); !bytes.Equal(a, b) {
			t.Errorf("the outlines are %q and %q", a, b)
		}
	}
}

func FuzzOutline(f *testing.F) {
	f.Add([]byte(`{"type":"co2 \" 12","a":[1,"b"],"temp":2e5}`))
	f.Add([]byte(`{"a":"\`))
	f.Add([]byte("温度 21.5C"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		outline := AppendOutline(nil, payload)
		if len(outline) > 2*min(len(payload), maxPayloadBytes)+4 {
			t.Errorf("%d bytes have an outline of %d", len(payload), len(outline))
		}
		if text := plain.Text("", outline); text.Usable() && !text.Resembles(text) {
			t.Errorf("%q is not like itself", outline)
		}
	})
}
