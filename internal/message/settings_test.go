package message

import (
	"strconv"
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

// FuzzReadSettings checks that what is accepted can be written as user properties and read again.
func FuzzReadSettings(f *testing.F) {
	f.Add("priority", "-3", "max_load", "10")
	f.Add("name", "alarms", "parent", "all")
	f.Add("when", "payload.t > 3", "other", "")
	f.Fuzz(func(t *testing.T, key1, value1, key2, value2 string) {
		s, err := ReadSettings([]UserProperty{{key1, value1}, {key2, value2}})
		if err != nil {
			return
		}
		written := []UserProperty{{"priority", strconv.Itoa(s.Priority)}, {"max_load", strconv.Itoa(s.MaxLoad)}}
		for key, value := range map[string]string{"name": s.Name, "when": s.When, "parent": s.Parent} {
			if value != "" {
				written = append(written, UserProperty{key, value})
			}
		}
		if again, err := ReadSettings(written); err != nil || again != s {
			t.Errorf("%+v came back as %+v, %v", s, again, err)
		}
	})
}
