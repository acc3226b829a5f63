package main

import (
	"encoding/xml"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/vtmq/vtmq/tools/bench"
	"github.com/vtmq/vtmq/tools/peer"
)

func TestTableAndChartShowMediansAndProblems(t *testing.T) {
	c, _, err := parseArguments([]string{"fleet", "-runs", "3", "ping"})
	if err != nil {
		t.Fatal(err)
	}
	vtmq := &participant{key: keyVtmq, broker: peer.Broker{Name: "vtmq", Version: "1.0.0"}, series: make([]bench.Series, 2)}
	nats := &participant{key: keyNATS, broker: peer.Broker{Name: "NATS", Version: "2.0.0"}, series: make([]bench.Series, 2)}
	c.participants = []*participant{vtmq, nats}
	for _, rate := range []float64{9000, 1000, 3000} {
		vtmq.series[0].Add(bench.Result{Rate: rate, BytesPerConnection: 2048, BrokerCPU: 6250}, nil)
		nats.series[0].Add(bench.Result{Rate: rate / 2, BytesPerConnection: 8192, Faults: bench.Faults{Lost: 4}}, nil)
		vtmq.series[1].Add(bench.Result{Rate: rate, P50: 40 * time.Microsecond, P99: 2 * time.Millisecond}, nil)
		nats.series[1].Add(bench.Result{}, errors.New("connection reset"))
	}

	const want = `| shape | vtmq | NATS |
|---|---:|---:|
| fleet, messages/s | 3,000 | 1,500 (**12 lost**) |
| fleet, CPU a message | 6.25 µs | - |
| fleet, memory a connection | 2.0 KiB | 8.0 KiB |
| ping, messages/s | 3,000 | - (**3 of 3 runs failed**) |
| ping, CPU a message | - | - |
| ping, p50 latency | 40 µs | - |
| ping, p99 latency | 2,000 µs | - |
`
	if got := c.markdown(); !strings.HasPrefix(got, want) {
		t.Errorf("got\n%s\nwant it to begin\n%s", got, want)
	}
	chart := c.svg()
	if err := xml.Unmarshal([]byte(chart), new(struct{})); err != nil {
		t.Errorf("the chart is not XML: %v", err)
	}
	for _, part := range []string{`width="190.0"`, `width="95.0"`, ">1,500, 12 lost<"} {
		if !strings.Contains(chart, part) {
			t.Errorf("the chart lacks %s:\n%s", part, chart)
		}
	}
}
