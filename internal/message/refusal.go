package message

import (
	"errors"
	"fmt"
)

// A Code is an MQTT 5 reason code. The edge translates it for older clients.
type Code uint8

// The reason codes that the broker uses.
const (
	Success                 Code = 0x00
	NoMatchingSubscribers   Code = 0x10
	NoSubscriptionExisted   Code = 0x11
	Unspecified             Code = 0x80
	MalformedPacket         Code = 0x81
	ProtocolError           Code = 0x82
	Rejected                Code = 0x83
	UnsupportedVersion      Code = 0x84
	ClientIDInvalid         Code = 0x85
	BadLogin                Code = 0x86
	NotAuthorized           Code = 0x87
	ServerUnavailable       Code = 0x88
	ServerShuttingDown      Code = 0x8B
	Banned                  Code = 0x8A
	BadAuthenticationMethod Code = 0x8C
	KeepaliveTimeout        Code = 0x8D
	SessionTakenOver        Code = 0x8E
	FilterInvalid           Code = 0x8F
	TopicInvalid            Code = 0x90
	PacketIDNotFound        Code = 0x92
	ReceiveMaximumExceeded  Code = 0x93
	TopicAliasInvalid       Code = 0x94
	PacketTooLarge          Code = 0x95
	QuotaExceeded           Code = 0x97
	AdministrativeAction    Code = 0x98
)

// Failed reports whether the code is a failure.
func (c Code) Failed() bool { return c >= Unspecified }

// A Refusal is an error that a client is told of: a reason code and its cause in words.
type Refusal struct {
	Code  Code
	Cause string
}

// Refuse makes a Refusal.
func Refuse(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Cause: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Cause }

// AsRefusal turns err into a Refusal, with the reason code that err carries or else with fallback.
func AsRefusal(err error, fallback Code) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		fallback = refusal.Code
	}
	return &Refusal{Code: fallback, Cause: err.Error()}
}
