// Package direct lets Go services on a vtmq broker send to each other without the hop through it.
//
// A publisher asks the broker once for a topic's route, and then sends straight to the
// subscribers that use this package too. The broker stays in charge: it pushes every change of
// rules, rights or subscribers to the caches, and it relays for all other receivers. Nobody gets
// a message twice.
//
// Direct delivery is QoS 0. [Client.PublishThroughBroker] is for whatever must be stored.
//
// # What goes through the broker
//
// A message goes directly through binds, forwards, copies and subscribe rules, and to a split or
// $share group whose connected members are all peers in reach. Each publisher keeps a split's
// weights by itself. These get it through the broker instead:
//
//   - ordinary MQTT clients, pushes, remotes, and peers that cannot be reached;
//   - a receiver with a condition, a priority or max_load;
//   - any other group, or one with a backlog;
//   - every receiver, if a bind or copy has a condition, or the topic is chosen by meaning.
//
// A new subscriber misses nothing, because its SUBACK waits until the publishers have dropped their
// old routes. That takes a round trip, and about 2 s if a publisher is stalled. Publishers report
// their counts once a second, for the broker's lists of rules and drops.
//
// # Limits
//
// A message has a topic and a payload of up to the broker's limits.max_packet_size, and no MQTT 5
// properties. The first message on a topic waits for its route, for a second at most. A client caches
// 4,096 routes, each with up to 256 peers, and a subscriber takes 16,384 publishers. Beyond those,
// messages go through the broker.
//
// A slow subscriber holds Publish up once 1 MiB waits for it. If it then takes nothing for a second,
// its messages go through the broker, which can drop them. A link that has been silent for 3 s is
// passed over until it is heard again. A client drops what the broker relays once 64 MiB waits for
// its handlers.
//
// # The protocol
//
// Peers use TLS 1.3, each with an Ed25519 key that never leaves its process. The broker signs a pass,
// which ties a publisher's key to its client ID for one lease, and a grant for each topic and subscriber
// that the ACL allows. A subscriber delivers nothing without both. internal/route has the types.
//
//  1. A client sends $ctrl/register with its key, address and counts, and gets a pass.
//  2. $ctrl/route returns a topic's peers and groups, with their grants. $ctrl/notice names the routes
//     that have changed, and the number below which grants are withdrawn. The client confirms a notice
//     by registering with its number.
//  3. On a link, the publisher shows its pass, puts each grant in a slot, and sends messages by slot.
//     The subscriber sends a heartbeat each second, and gives back what it cannot take. A seal on each
//     message keeps it from giving back anything else.
//  4. A message for the broker carries user properties that name who has had it. The broker takes them off.
package direct
