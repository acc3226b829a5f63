package broker

import (
	"reflect"
	"testing"
)

func FuzzParseOnward(f *testing.F) {
	f.Add("A\nB\tt/#\nB C\tt/a b/+")
	f.Add("A B C")
	f.Add("\nB\ta#\n\t\n")
	f.Fuzz(func(t *testing.T, text string) {
		first := parseOnward(text)
		if again := parseOnward(first.String()); !reflect.DeepEqual(first, again) {
			t.Errorf("%q reads as %#v, and once written as %#v", text, first, again)
		}
	})
}
