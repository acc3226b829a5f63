package virtualtopic

import (
	"strings"
	"testing"
)

func TestAnInboundBridgeWithOnlyMapIsRefused(t *testing.T) {
	spec := Spec{Kind: Bridge, Owner: ByOperator, From: "o/#", To: []string{"o/#"}, Remote: "cloud", Direction: In, Programs: Programs{Map: "."}}
	if _, err := Compile(spec, 1); err == nil || !strings.Contains(err.Error(), "would carry nothing") {
		t.Errorf("with map alone, the error is %v", err)
	}
	spec.Programs = Programs{Unmap: "."}
	if _, err := Compile(spec, 1); err != nil {
		t.Errorf("with unmap alone: %v", err)
	}
}
