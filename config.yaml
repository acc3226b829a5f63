# vtmq's settings. Every value here is the default, so any line can be left out.
# Paths are relative to this file. Sizes are like 64MB or 1GiB, times like 90s, 12h or 30d.
# In a value, ${NAME} or ${NAME:-default} is an environment variable, and $${ is the text ${.
# Check the file with 'vtmq check'. SIGHUP reloads rules, remotes, auth, realms, certificates, semantic, direct and log_level.

listeners:
  - url: mqtt://127.0.0.1:1883
  # Any address that is not loopback needs the auth section below.
  # - url: ws://127.0.0.1:8080
  #   origins: ["https://dashboard.example"]  # the web pages that may connect
  #   realm: local                            # its logins and rights; with none, those of auth
  #   max_connections: 500                    # on this listener
  #   proxy_protocol: [10.0.0.0/24]           # load balancers, which must send a PROXY header
  #   use_username_as_client_id: true         # whatever ID a client sends
  # - url: mqtts://0.0.0.0:8883               # or wss://
  #   ip_version: 4                           # or 6; with none, 0.0.0.0 and [::] each mean both
  #   min_tls: 1.3                            # with none, 1.2
  #   cert: server.crt
  #   key: server.key
  #   client_ca: clients.crt                  # or a folder; every client then needs a certificate
  #   use_common_name: true                   # and logs in as its common name
  #   crl: revoked.pem                        # the revocation lists of those authorities

http: 127.0.0.1:8183  # the console, /api, /metrics and /healthz, or off
http_hosts: []        # host names under which the console and /api answer, besides IP addresses and localhost
# Other machines can log in there only over TLS: that of the port, or of a proxy in front.
# http_cert: server.crt
# http_key: server.key
# http_proxies: [10.0.0.5]

log_level: info       # debug also logs each connection
log_format: text      # or json
# log_file: vtmq.log  # gets the log as well as standard error does; SIGHUP opens it again

storage:
  dir: data
  sync: true      # false survives kill -9, but not a power loss
  max_size: 0     # bytes of stored messages; 0 is no limit
  min_free: auto  # disk space to leave free; auto is a quarter of the disk, between 48MiB and 256MiB

# With no auth section, anyone may connect and is an operator.
# auth:
#   password_file: passwd   # Mosquitto's format; 'vtmq passwd passwd admin' makes one
#   acl_file: acl           # Mosquitto's format; with none, users may use every topic
#   operators: [admin]
#   allow_anonymous: false
#   admin_password: a secret   # or a hash; makes the operator admin with no file, who can add the others with 'vtmq user'
#   jwt:                       # tokens as passwords; see docs/logins.md
#     jwks_url: https://login.example/jwks.json   # or key_file, or secret
#     issuer: https://login.example
#     audience: mqtt
#     user_claim: sub
#     tenant_claim: tenant
#     acl_claim: acl
#     operators: []            # the only names that a token makes an operator
#   http:                      # your own service decides on the other logins
#     url: https://devices.example/mqtt-login
#     timeout: 5s
#     max_calls: 32            # at once
#     cache_for: 1m
#     operators: []

# Other logins and rights, for the listeners that name them. Each has the keys of auth, and inherits none.
# realms:
#   local:
#     allow_anonymous: true

limits:
  max_packet_size: 16MB
  max_payload_size: 0       # past which a client's message is dropped; 0 is no limit
  max_topic_length: 65535
  max_topic_depth: 200
  max_subscriptions: 10000  # for each client
  max_own_rules: 100        # that a client makes for itself
  max_own_rules_total: 250000  # of all clients together
  max_connections: 100000
  connect_timeout: 10s      # to send CONNECT
  max_control_size: 64KB    # of a message to $ctrl/; operators are exempt
  max_control_rate: 100     # such messages a second on one connection; operators are exempt
  max_keepalive: 0          # 0 lets clients choose
  max_inflight: 1024        # unacknowledged messages to one client; this is also the most
  queue_qos0: false         # true keeps QoS 0 too for a persistent session that is offline
  max_queue: 0              # messages for one session, past which new ones are dropped; 0 is no limit
  session_expiry: 0         # the longest that a session outlasts its connection; 0 lets clients choose

# Routing by meaning: $me with no bind, $auto, $find and $match.
semantic:
  model: ""               # a fetched model's name, a folder, or off; "" is the default one, once 'vtmq model get' has fetched it
  open: []                # filters for the topics that a guess may land on, such as ["sensors/#"]
  synonyms: []            # groups of words that mean the same, such as [[boiler, heater]]
  hold: 24h               # how long such a message waits for its topic's first subscriber; 0 is not at all
  max_held: 1000          # for each topic, past which the oldest is dropped
  max_topics: 100000      # in the catalogue
  max_auto_topics: 10000  # of those, under auto/
  max_phrases: 10000      # different ones, in $find filters and rules with about

# Other brokers, with which a bridge rule can share topics, or to which a proxy rule can move them.
# remotes:
#   cloud:
#     url: mqtts://broker.example:8883  # or mqtt://, ws://, wss://; or a list, which is tried in turn
#     protocol: 5                       # or 3.1.1
#     username: site1
#     password: "a secret"
#     ca: cloud-ca.crt                  # with none, the system's authorities are trusted
#     cert: site1.crt                   # if the remote asks for a certificate
#     key: site1.key
#     alpn: x-amzn-mqtt-ca              # if the remote asks for one, as AWS IoT does on port 443
#     verify_hostname: true             # with false, any certificate that the authorities have signed is taken
#     keepalive: 20s
#     clean_session: false              # with true, the remote keeps no messages for this broker during an outage
#     max_qos: 2                        # for a remote that takes less and cannot say so
#     retain: true                      # false for one that takes no retained messages and cannot say so
#     max_rate: 100                     # messages a second; with none, there is no limit
#     client_id: site1                  # with none, one is made that lasts as long as the store

# Services that send to each other with the Go package direct.
direct:
  lease: 60s       # how long their cached routes serve without the broker
  allow_hosts: []  # addresses, networks or names where a subscriber may listen, besides the address that it connects from

# Up to five nodes as one broker. With no cluster section, this is a single node.
# cluster:
#   name: n1                                     # this node's own
#   listen: 127.0.0.1:7001                       # for the other nodes
#   advertise: 127.0.0.1:7001                    # what they dial, if not listen
#   peers: ["127.0.0.1:7002"]                    # a member to join; none for the first node
#   secret: "change me"                          # the same on every node
#   cert: node.crt                               # off loopback, links need TLS
#   key: node.key
#   ca: nodes.crt

# These rules follow the file: removing a line removes its rule.
rules:
  # - forward: {from: "factory/line1/+/temp", to: "plant/a/+/temperature"}
  # - copy: {from: "plant/#", to: ["archive/#"]}
  # - copy: {from: "tele/{dev}/SENSOR", to: "home/{dev}/{key}", map: ".ENERGY"}
  # - copy: {from: "spBv1.0/{group}/DDATA/{node}/{device}", to: "metrics/{node}/{device}/{key}", decode: sparkplug}
  # - forward: {from: "old/{id}/temp", to: "new/{id}/climate", map: "{celsius: (.t / 10)}", unmap: "{t: (.celsius * 10 | round)}"}
  # - bridge: {from: "home/#", remote: cloud, to: "site1/#", direction: both}
  # - bind: {client: "sensor-*", from: "$me/#", to: "sensors/{client}/#"}
  # - subscribe: {client: "valve-*", topic: "commands/{client}/#", as: "$me/#"}
  # - describe: {topic: "sensors/climate", description: "room air", examples: ['{"temp":21,"rh":40}'], open: true}
