package topic_test

import (
	"flag"
	"log"
	"testing"
)

// TestMain fixes the seed so that runs repeat. Pass -rapid.seed=0 to try new cases.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}
