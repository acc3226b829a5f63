package conf

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A scope is what a directive applies to.
type scope uint8

const (
	ofBroker scope = iota
	ofListener
	ofLogins // the broker's, or with per_listener_settings the listener's
	ofBridge
	ofPlugin
)

// A form is what a directive's value must look like.
type form uint8

const (
	text form = iota
	boolean
	number
)

type syntax struct {
	scope scope
	form  form
	since Version
}

// PluginOption begins the Key of each option of a plugin.
const PluginOption = "plugin_opt_"

var syntaxes = byName(map[syntax]string{
	{ofBroker, text, V16}: `clientid_prefixes connection include_dir listener log_dest log_timestamp_format log_type bind_address
		persistence_file persistence_location persistent_client_expiration pid_file user
		ffdc_output max_log_entries retry_interval store_clean_interval trace_level trace_output`,
	{ofBroker, boolean, V16}: `allow_duplicate_messages autosave_on_changes check_retain_source connection_messages log_timestamp
		per_listener_settings persistence retained_persistence queue_qos0_messages retain_available set_tcp_nodelay upgrade_outgoing_qos`,
	{ofBroker, number, V16}: `autosave_interval log_facility max_inflight_bytes max_inflight_messages max_keepalive max_packet_size
		max_queued_bytes max_queued_messages memory_limit message_size_limit port sys_interval websockets_headers_size websockets_log_level`,
	{ofBroker, number, V20}:  `retain_expiry_interval`,
	{ofBroker, text, V21}:    `global_plugin plugin_load`,
	{ofBroker, boolean, V21}: `enable_control_api`,
	{ofBroker, number, V21}:  `global_max_clients global_max_connections packet_buffer_size`,

	{ofListener, text, V16}: `bind_interface cafile capath certfile ciphers crlfile dhparamfile http_dir keyfile mount_point protocol
		psk_hint socket_domain tls_engine tls_engine_kpass_sha1 tls_keyform tls_version`,
	{ofListener, boolean, V16}: `require_certificate use_identity_as_username use_subject_as_username use_username_as_clientid`,
	{ofListener, number, V16}:  `max_connections max_topic_alias maximum_qos`,
	{ofListener, text, V20}:    `ciphers_tls1.3`,
	{ofListener, number, V20}:  `max_qos`,
	{ofListener, text, V21}:    `accept_protocol_versions listener_auto_id_prefix plugin_use websockets_origin`,
	{ofListener, boolean, V21}: `disable_client_cert_date_checks listener_allow_anonymous proxy_protocol_v2_require_tls`,
	{ofListener, number, V21}:  `enable_proxy_protocol max_topic_alias_broker`,

	{ofLogins, text, V16}:    `acl_file auth_plugin auto_id_prefix password_file psk_file`,
	{ofLogins, boolean, V16}: `allow_anonymous allow_zero_length_clientid`,
	{ofLogins, text, V20}:    `plugin`,

	{ofPlugin, boolean, V16}: `auth_plugin_deny_special_chars`,

	{ofBridge, text, V16}: `address addresses bridge_alpn bridge_cafile bridge_capath bridge_certfile bridge_identity bridge_keyfile
		bridge_protocol_version bridge_psk bridge_tls_version clientid local_clientid local_password local_username notification_topic
		password remote_clientid remote_password remote_username start_type topic username`,
	{ofBridge, boolean, V16}: `bridge_attempt_unsubscribe bridge_insecure bridge_require_ocsp cleansession notifications
		notifications_local_only round_robin try_private`,
	{ofBridge, number, V16}:  `idle_timeout keepalive_interval restart_timeout threshold`,
	{ofBridge, text, V20}:    `bridge_bind_address`,
	{ofBridge, boolean, V20}: `bridge_outgoing_retain local_cleansession`,
	{ofBridge, number, V20}:  `bridge_max_packet_size`,
	{ofBridge, text, V21}:    `bridge_ciphers bridge_ciphers_tls1.3 bridge_reload_type`,
	{ofBridge, boolean, V21}: `bridge_tls_use_os_certs`,
	{ofBridge, number, V21}: `bridge_max_topic_alias bridge_receive_maximum bridge_session_expiry_interval bridge_tcp_keepalive
		bridge_tcp_user_timeout`,
})

func byName(groups map[syntax]string) map[string]syntax {
	all := map[string]syntax{}
	for s, names := range groups {
		for name := range strings.FieldsSeq(names) {
			all[name] = s
		}
	}
	return all
}

var usualNames = map[string]string{
	"addresses": "address", "auth_plugin": "plugin", "clientid": "remote_clientid", "maximum_qos": "max_qos",
	"password": "remote_password", "retained_persistence": "persistence", "username": "remote_username",
}

// choices has the words that some directives take.
var choices = map[string][]string{
	"bridge_protocol_version": {"mqttv31", "mqttv311", "mqttv50"},
	"log_dest":                {"stderr", "stdout", "file", "syslog", "topic", "dlt", "android", "none"},
	"protocol":                {"mqtt", "websockets", "http_api"},
	"socket_domain":           {"ipv4", "ipv6"},
	"start_type":              {"automatic", "lazy", "once"},
}

// A line that vtmq does not understand could be one that keeps clients out, so it is never skipped.
var errUnknown = errors.New("no Mosquitto from 1.6 to 2.1 has this directive; correct the line or remove it")

// classify fills in the key and the syntax of a line, and checks the form of its value.
func (d *Directive) classify() error {
	var known bool
	if option, ok := strings.CutPrefix(d.Name, "auth_opt_"); ok {
		d.Key, d.syntax = PluginOption+option, syntax{ofPlugin, text, V16}
	} else if strings.HasPrefix(d.Name, PluginOption) {
		d.Key, d.syntax = d.Name, syntax{ofPlugin, text, V20}
	} else if d.syntax, known = syntaxes[d.Name]; !known {
		return fmt.Errorf("%s:%d: %w", d.File, d.Line, errUnknown)
	} else if d.Key = usualNames[d.Name]; d.Key == "" {
		d.Key = d.Name
	}
	_, isNumber := leadingInt(d.Word())
	switch words := choices[d.Key]; {
	case d.Value == "":
		return d.Errorf("it has no value")
	case !utf8.ValidString(d.Value):
		return d.Errorf("its value is not UTF-8")
	case d.form == boolean && !d.True() && !d.False():
		return d.Errorf("it must be true or false")
	case d.form == number && !isNumber:
		return d.Errorf("it must be a number")
	case words != nil && !slices.Contains(words, d.Word()):
		return d.Errorf("it must be one of %s", strings.Join(words, ", "))
	}
	if d.Key == "listener" && d.Word() == "0" || d.Key == "bridge_protocol_version" && d.Word() == "mqttv50" {
		d.since = V20
	}
	return nil
}
