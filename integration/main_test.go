// Package integration tests the built vtmq binary from outside, as its users meet it.
package integration

import (
	"os"
	"testing"

	"github.com/vtmq/vtmq/integration/harness"
)

func TestMain(m *testing.M) {
	if settings := os.Getenv(serviceVariable); settings != "" {
		runService(settings, os.Stdin, os.Stdout)
		return
	}
	os.Exit(harness.Main(m))
}
