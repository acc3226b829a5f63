package virtualtopic_test

import (
	"flag"
	"log"
	"testing"
)

// TestMain fixes the seed so that runs repeat. To hunt for new cases, pass
// -rapid.seed=0 -rapid.checks=100000.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}
