// Package bench measures any MQTT 3.1.1 broker and checks what it delivers.
// The shapes of VtmqShapes measure what only vtmq does.
//
// The load is a closed loop: a publisher may have only a fixed number of
// messages outstanding, that is, not yet received by all of its subscribers or,
// at QoS 1, not yet acknowledged. The rate therefore counts deliveries that the
// broker can sustain, not bytes that it can buffer.
//
// Every message carries its publisher's number and a sequence number, so each
// subscriber finds every loss, duplicate and reordering. No wait is unbounded:
// a broker that drops messages or falls silent is reported, and the run ends.
//
// The client is kept far cheaper than a broker. It patches and parses packets
// in place, allocates nothing for a message that arrives in order, and
// synchronises once for each read or write, however many messages that holds.
package bench
