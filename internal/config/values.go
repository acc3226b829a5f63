package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
)

// maxALPN is the longest name that a TLS handshake can hold.
const maxALPN = 255

// set parses text into a field that holds one value, and checks it against the field's tag.
func set(field reflect.Value, tag reflect.StructTag, text string) (err error) {
	switch into := field.Addr().Interface().(type) {
	case *string:
		*into, err = text, checkText(text, tag)
	case *bool:
		if *into = strings.EqualFold(text, "true"); !*into && !strings.EqualFold(text, "false") {
			err = fmt.Errorf("%q is neither true nor false", text)
		}
	case *slog.Level:
		if into.UnmarshalText([]byte(text)) != nil {
			err = fmt.Errorf("%q is not debug, info, warn or error", text)
		}
	case *wire.Version:
		if *into = map[string]wire.Version{"5": wire.V5, "5.0": wire.V5, "3.1.1": wire.V311}[text]; *into == 0 {
			err = fmt.Errorf("%q is neither 5 nor 3.1.1", text)
		}
	case *time.Duration:
		*into, err = duration(text, tag)
	default:
		var n int64
		n, err = number(text, tag)
		field.SetInt(n)
	}
	return err
}

// checkText checks text against the form that a tag names.
func checkText(text string, tag reflect.StructTag) (err error) {
	switch tag.Get("is") {
	case "path":
		if text == "" {
			err = errors.New("it cannot be empty")
		} else if strings.Contains(text, "\n") {
			err = errors.New("it must be the path of a file, and not its content")
		}
	case "http":
		err = checkHTTP(text)
	case "listener":
		err = checkListenerURL(text)
	case "tls version":
		if tlsVersions[text] == 0 {
			err = fmt.Errorf("%q is neither 1.2 nor 1.3", text)
		}
	case "remote":
		_, err = endpoint.Parse(text)
	case "origin": // It must be something that a browser could send.
		page, malformed := url.Parse(text)
		if text != "*" && (malformed != nil || page.Host == "" || strings.Contains(text, "*") || !strings.EqualFold(text, page.Scheme+"://"+page.Host)) {
			err = fmt.Errorf("%q is neither * nor a scheme and a host with nothing after them, such as https://app.example", text)
		}
	case "filter":
		if err = topic.CheckFilter(text); err != nil {
			err = fmt.Errorf("%q: %w", text, err)
		}
	case "network":
		_, err = endpoint.ParseNetwork(text)
	case "log format":
		if text != "text" && text != JSON {
			err = fmt.Errorf("%q is neither text nor %s", text, JSON)
		}
	case "host":
		if _, notNetwork := endpoint.ParseNetwork(text); notNetwork != nil && (text == "" || strings.ContainsAny(text, "/:* ")) {
			err = fmt.Errorf("%q is not an IP address, a network such as 10.0.0.0/8, or a host name", text)
		}
	case "mqtt string": // The error does not quote it, as it may be a password.
		if len(text) > topic.MaxLength || !wire.ValidText([]byte(text)) {
			err = fmt.Errorf("it must be UTF-8 text of at most %d bytes", topic.MaxLength)
		}
	case "alpn":
		if text == "" || len(text) > maxALPN {
			err = fmt.Errorf("it must be a protocol's name of 1 to %d bytes, such as x-amzn-mqtt-ca", maxALPN)
		}
	}
	return err
}

func checkHTTP(address string) error {
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && address != Off {
		return fmt.Errorf("%q is neither host:port nor %s", address, Off)
	}
	return nil
}

func checkListenerURL(text string) error {
	at, err := endpoint.Parse(text)
	if err == nil && at.Login != nil {
		err = errors.New("a listener's address cannot hold a login")
	}
	return err
}

// number takes a size if the tag says so, and otherwise a count.
func number(text string, tag reflect.StructTag) (int64, error) {
	least, _ := strconv.ParseInt(tag.Get("min"), 10, 64)
	most, _ := strconv.ParseUint(tag.Get("max"), 10, 64)
	most = cmp.Or(most, math.MaxInt64)
	switch form := tag.Get("is"); {
	case form == "":
		count, err := strconv.ParseInt(text, 10, strconv.IntSize)
		if err != nil || count < least {
			return 0, fmt.Errorf("%q is not a whole number of at least %d", text, least)
		}
		if count > int64(most) {
			return 0, fmt.Errorf("%s is more than %d", text, most)
		}
		return count, nil
	case form == "size or auto" && text == "auto":
		return storage.AutoMinFree, nil
	}
	bytes, err := humanize.ParseBytes(text)
	switch {
	// The library drops commas, which would turn 1,5GB into 15GB.
	case err != nil || strings.Contains(text, ","):
		return 0, fmt.Errorf("%q is not a size, such as 64MB or 1.5GiB", text)
	case bytes < uint64(least) || bytes > most:
		return 0, fmt.Errorf("%s is not between %d and %d bytes", text, least, most)
	}
	return int64(bytes), nil
}

// duration takes seconds, days as in 30d, or Go's form as in 1h30m. With no min, 0 means
// no limit, and any other value must be at least a second.
func duration(text string, tag reflect.StructTag) (time.Duration, error) {
	least, _ := message.ParseDuration(tag.Get("min"))
	most, _ := message.ParseDuration(tag.Get("max"))
	d, err := message.ParseDuration(text)
	switch {
	case err != nil:
		return 0, err
	case d < least || d > most:
		return 0, fmt.Errorf("%s is not between %s and %s", text, least, most)
	case least == 0 && d != 0 && d < time.Second:
		return 0, fmt.Errorf("%s is less than a second", text)
	}
	return d, nil
}
