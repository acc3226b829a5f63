package mosquitto

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/vtmq/vtmq/internal/config"
	"github.com/vtmq/vtmq/internal/mosquitto/conf"
)

const (
	smallestPacket = 64 // that limits.max_packet_size can be
	largestPacket  = 1<<28 - 1

	logFile = "vtmq.log"
)

func (t *translation) limits() (fields mapping) {
	from, defaults := t.from.Section, config.Default().Limits
	number := func(key string, n int, comment string) {
		if n > 0 {
			fields.add(key, strconv.Itoa(n), comment)
		}
	}
	switch n := t.take(from, "max_packet_size").Int(); {
	case n > 0:
		number("max_packet_size", min(max(n, smallestPacket), largestPacket), "")
	case t.from.Version == conf.V21:
		number("max_packet_size", 2_000_000, "Mosquitto's default")
	default:
		number("max_packet_size", largestPacket, "256MiB, as in Mosquitto "+string(t.from.Version)+"; vtmq's default is 16MB")
	}
	if n := t.take(from, "message_size_limit").Int(); n < largestPacket {
		number("max_payload_size", n, "")
	}

	connections := t.take(from, "global_max_connections").Int()
	if connections <= 0 {
		for _, l := range t.listeners {
			if n := l.from.Last("max_connections").Int(); n > defaults.MaxConnections {
				connections = max(connections, n)
			}
		}
	}
	number("max_connections", connections, "")
	number("max_inflight", min(t.take(from, "max_inflight_messages").Int(), defaults.MaxInflight), "")

	// 65535 was the default of old versions, where it did not shut out the clients that have no keepalive.
	if d := t.take(from, "max_keepalive"); d.Int() > 0 && d.Int() < math.MaxUint16 {
		fields.add("max_keepalive", fmt.Sprint(d.Int(), "s"), "")
		t.note("%s: Before MQTT 5, a client with a longer keepalive or none is refused, which Mosquitto does only from 2.0.12. "+
			"Remove limits.max_keepalive if you have such clients.", d)
	}

	queued, queuesQoS0, usual := t.take(from, "max_queued_messages"), t.take(from, "queue_qos0_messages").True(), 1000
	if t.from.Version == conf.V16 {
		usual = 100
	}
	switch {
	case queued != nil:
		number("max_queue", queued.Int(), "")
	case queuesQoS0:
		number("max_queue", usual, "Mosquitto's default; 0 is no limit")
	default:
		fields.add("max_queue", "0", fmt.Sprintf("no limit, since queues are on disk; Mosquitto drops what comes after %d", usual))
	}
	if queuesQoS0 {
		fields.add("queue_qos0", "true", "")
	}
	if d := t.take(from, "persistent_client_expiration"); d != nil {
		fields.add("session_expiry", t.expiration(d), "")
	}
	return fields
}

func (t *translation) expiration(d *conf.Directive) string {
	const hour, day = 60 * 60, 24 * 60 * 60
	word := d.Word()
	unit := map[byte]int64{'s': 1, 'h': hour, 'd': day, 'w': 7 * day, 'm': 30 * day, 'y': 365 * day}[word[len(word)-1]]
	seconds := min(min(int64(d.Int()), math.MaxUint32)*unit, math.MaxUint32)
	switch {
	case d.Int() <= 0 || unit == 0:
		t.stop(d.Errorf("it must be a number with s, h, d, w, m or y after it, such as 14d"))
	case seconds%day == 0:
		return fmt.Sprint(seconds/day, "d")
	case seconds%hour == 0:
		return fmt.Sprint(seconds/hour, "h")
	}
	return fmt.Sprint(seconds, "s")
}

func (t *translation) logging() (fields mapping) {
	var types []string
	for _, d := range t.from.Section["log_type"] {
		t.carry(d)
		types = append(types, d.Word())
	}
	for _, level := range [][]string{{"debug", "debug", "all"}, {"info", "information", "notice"}, {"warn", "warning"}, {"error", "error", "none"}} {
		if slices.ContainsFunc(types, func(word string) bool { return slices.Contains(level[1:], word) }) {
			fields.add("log_level", level[0], "")
			break
		}
	}
	var toFile *conf.Directive
	for _, d := range t.from.Section["log_dest"] {
		switch t.carry(d); d.Word() {
		case "stdout", "stderr":
		case "file":
			toFile = cmp.Or(toFile, d)
		case "none":
			t.leave(d, "vtmq always logs to standard error. log_level: error keeps that short.")
		default:
			t.leave(d, "vtmq logs to standard error, which systemd and Docker collect, and to log_file.")
		}
	}
	if toFile != nil {
		fields.add("log_file", logFile, "reopened on SIGHUP, for logrotate")
		t.note("%s: Mosquitto's log is left alone, and vtmq logs to %s beside config.yaml. Have logrotate rotate that file and send vtmq SIGHUP.", toFile, logFile)
	}
	return fields
}
