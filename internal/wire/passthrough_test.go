package wire

import (
	"reflect"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
)

func TestPassThroughSurvivesPublish(t *testing.T) {
	for _, want := range []PassThrough{
		{},
		{PayloadFormat: new(byte(0)), CorrelationData: []byte{}},
		{ContentType: strings.Repeat("a", maxText)},
		{
			PayloadFormat: new(byte(1)), ContentType: "text/plain", ResponseTopic: "re/é", CorrelationData: []byte{0, 0xff},
			User: []message.UserProperty{{Key: "a", Value: "1"}, {}, {Key: "a", Value: "2"}},
		},
	} {
		properties, err := want.Encode()
		if err != nil {
			t.Fatal(err)
		}
		packet, _ := AppendPublish(nil, Header{Version: V5}, &message.Envelope{Name: "a"}, &message.Message{Properties: properties}, MaxPacketSize)
		header, _, _ := Measure(packet)
		var p message.Publish
		if _, err := ParsePublish(packet[0], packet[header:], V5, &p); err != nil {
			t.Fatal(err)
		}
		got := ReadPassThrough(p.Properties)
		clear(packet)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestPassThroughEncodeRefuses(t *testing.T) {
	for _, test := range []struct {
		properties PassThrough
		want       string
	}{
		{PassThrough{PayloadFormat: new(byte(2))}, "must be 0 or 1"},
		{PassThrough{ContentType: "\xff"}, "a Content Type must be UTF-8"},
		{PassThrough{ResponseTopic: "a/#"}, "cannot hold + or #"},
		{PassThrough{CorrelationData: make([]byte, maxText+1)}, "Correlation Data cannot be longer"},
		{PassThrough{User: []message.UserProperty{{Key: "a", Value: "\x00"}}}, "a User Property must be UTF-8"},
	} {
		if _, err := test.properties.Encode(); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}
