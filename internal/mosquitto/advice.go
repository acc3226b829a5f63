package mosquitto

import (
	"strings"

	"github.com/vtmq/vtmq/internal/mosquitto/conf"
)

// ours has the values with which a directive only asks for what vtmq does anyway.
var ours = map[string]string{
	"allow_duplicate_messages": "false", "allow_zero_length_clientid": "true", "retain_available": "true", "upgrade_outgoing_qos": "false",
	"max_qos": "2", "max_inflight_bytes": "0", "max_queued_bytes": "0", "memory_limit": "0", "global_max_clients": "-1",
	"auto_id_prefix": "auto-", "listener_auto_id_prefix": "auto-", "log_timestamp": "true", "set_tcp_nodelay": "true",
	"enable_control_api": "false", "check_retain_source": "false", "disable_client_cert_date_checks": "false",
	"require_certificate": "false", "use_identity_as_username": "false", "use_subject_as_username": "false",
	"protocol": "mqtt", "max_connections": "-1", "tls_keyform": "pem",
	"start_type": "automatic", "notifications": "false", "bridge_insecure": "false", "bridge_require_ocsp": "false",
	"bridge_tls_use_os_certs": "false", "bridge_max_packet_size": "0", "bridge_tls_version": "tlsv1.2",
}

func isOurs(d *conf.Directive) bool {
	value := ours[d.Key]
	return value == d.Word() || value == "true" && d.True() || value == "false" && d.False()
}

// needless says of some directives why vtmq does without them.
var needless = byKey(map[string]string{
	"pid_file":                              "vtmq runs in the foreground; packaging/vtmq.service is a unit for systemd.",
	"user":                                  "vtmq runs as whoever starts it.",
	"autosave_interval autosave_on_changes": "vtmq stores each message before it acknowledges it.",
	"persistence_location persistence_file": "No database was read. The store is in the folder data.",
	"log_timestamp log_timestamp_format log_facility": "The log has one format, with the time on each line.",
	"websockets_log_level connection_messages":        "log_level: debug logs each connection.",
	"sys_interval":           "The $SYS topics are refreshed every 2 s.",
	"retain_expiry_interval": "Retained values are deleted soon after they expire.",
	"set_tcp_nodelay packet_buffer_size websockets_headers_size":    "vtmq tunes its connections itself.",
	"max_topic_alias max_topic_alias_broker bridge_max_topic_alias": "vtmq chooses the number of topic aliases itself.",
	"dhparamfile": "vtmq's key exchanges need no parameters.",
	"include_dir": "Mosquitto ignores it in an included file.",
	"ffdc_output max_log_entries retry_interval store_clean_interval trace_level trace_output": "Mosquitto ignores it too.",
	"try_private": "vtmq keeps messages from coming back, whatever the remote is.",
	"restart_timeout round_robin bridge_tcp_keepalive bridge_tcp_user_timeout": "vtmq notices a lost remote, and tries its addresses in turn until one answers.",
	"bridge_attempt_unsubscribe bridge_reload_type bridge_receive_maximum":     "vtmq manages its session on the remote itself.",
	"local_clientid local_username local_password local_cleansession":          "A bridge rule is no client of this broker, and its queue is always stored.",
	"idle_timeout threshold": "It is only for start_type lazy.",
})

// missing says of the directives that vtmq has no equivalent of what happens instead, and what to do.
var missing = byKey(map[string]string{
	"allow_duplicate_messages":               "A client whose subscriptions overlap gets one copy of a message. Check that none counts on more.",
	"allow_zero_length_clientid":             "vtmq gives a client with no ID one of its own. Logins and the ACL hold for it as for any.",
	"auto_id_prefix listener_auto_id_prefix": "The IDs that vtmq assigns begin with auto-. Change whatever looks for your prefix.",
	"accept_protocol_versions":               "Every listener speaks MQTT 3.1, 3.1.1 and 5. Logins and the ACL hold for all three.",
	"check_retain_source":                    "A retained value stays when its publisher loses the right to its topic. Clear it yourself then.",
	"retain_available":                       "vtmq always keeps retained values. Check that no client sets the flag by mistake.",
	"upgrade_outgoing_qos":                   "A message goes out at no more than the QoS that it was published with. Publish at the QoS that you need.",
	"max_qos":                                "Clients may use QoS 0, 1 and 2. Set the QoS in the clients.",
	"max_queued_bytes memory_limit":          "Queues are on disk. storage.max_size bounds all of them together.",
	"max_inflight_bytes":                     "Bound the number of messages with limits.max_inflight.",
	"global_max_clients":                     "Bound the connections with limits.max_connections, and the life of sessions with limits.session_expiry.",
	"enable_control_api":                     "vtmq has commands of its own; 'vtmq help' lists them.",
	"http_dir":                               "vtmq serves no files. Serve them with a web server.",
	"ciphers ciphers_tls1.3 bridge_ciphers bridge_ciphers_tls1.3": "vtmq uses Go's cipher suites for TLS 1.2 and 1.3. Check that the other side has one of them.",
	"disable_client_cert_date_checks":                             "An expired certificate is refused. Renew those of your clients.",
	"tls_engine tls_engine_kpass_sha1 tls_keyform":                "vtmq reads a key only from a PEM file.",
	"psk_file":                       "vtmq has no pre-shared keys. Give those clients a password or a certificate.",
	"start_type":                     "vtmq stays connected to the remote. Remove the rules to stop that.",
	"bridge_bind_address":            "The system chooses the local address. Add a route to the remote if it must be this one.",
	"bridge_max_packet_size":         "Messages of any size are sent. Give the rules a 'when' to hold large ones back.",
	"bridge_session_expiry_interval": "vtmq asks the remote to keep its session for as long as it will. Set clean_session to have it keep none.",
	"bridge_tls_version":             "vtmq uses the newest of TLS 1.2 and 1.3 that the remote has. Set the oldest version on the remote.",
})

func byKey(groups map[string]string) map[string]string {
	all := map[string]string{}
	for keys, text := range groups {
		for key := range strings.FieldsSeq(keys) {
			all[key] = text
		}
	}
	return all
}

// adviceFor words a directive that no step of the translation has dealt with.
func adviceFor(d *conf.Directive) (advice string, isNeedless bool) {
	if advice := missing[d.Key]; advice != "" {
		return advice, false
	}
	if advice := needless[d.Key]; advice != "" {
		return advice, true
	}
	return "Where it stands, it has no effect in Mosquitto either.", true
}
