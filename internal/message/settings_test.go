package message

import (
	"strings"
	"testing"
)

func TestReadSettings(t *testing.T) {
	got, err := ReadSettings([]UserProperty{
		{"name", "n"}, {"other", ""}, {"other", "x"}, {"When", "x"}, {"when", "retain"}, {"priority", "-3"}, {"max_load", "65535"}, {"parent", "p"},
	})
	if want := (Settings{Name: "n", When: "retain", Priority: -3, MaxLoad: MaxLoad, Parent: "p"}); got != want || err != nil {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
}

func TestReadSettingsRefuses(t *testing.T) {
	for _, c := range []struct {
		cause      string
		properties []UserProperty
	}{
		{"given twice", []UserProperty{{"priority", "1"}, {"priority", "1"}}},
		{"cannot be empty", []UserProperty{{"when", ""}}},
		{"whole number", []UserProperty{{"priority", "1.5"}}},
		{"whole number", []UserProperty{{"max_load", strings.Repeat("9", 30)}}},
		{"priority must be between", []UserProperty{{"priority", "-1000001"}}},
		{"max_load must be between", []UserProperty{{"max_load", "-1"}}},
		{"max_load must be between", []UserProperty{{"max_load", "65536"}}},
		{"longer than", []UserProperty{{"name", strings.Repeat("n", maxName+1)}}},
		{"longer than", []UserProperty{{"parent", strings.Repeat("n", maxName+1)}}},
		{"its own parent", []UserProperty{{"name", "n"}, {"parent", "n"}}},
	} {
		if _, err := ReadSettings(c.properties); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.40q: got %v, want an error with %q", c.properties, err, c.cause)
		}
	}
}
