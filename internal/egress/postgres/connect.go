package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vtmq/vtmq/virtualtopic"
)

// urlParameters are those that a URL's query may have, with their defaults.
var urlParameters = map[string]string{
	"sslmode": "prefer", "sslrootcert": "", "sslcert": "", "sslkey": "", "sslpassword": "", "sslnegotiation": "postgres", "channel_binding": "prefer",
	"require_auth": "", "target_session_attrs": "any", "connect_timeout": "10", "application_name": "vtmq", "options": "",
}

// fixedParameters are the others that pgx would take from the environment or the home folder. With all of them given, a push cannot
// send the broker's own PGPASSWORD, .pgpass or certificate to the host that it names.
var fixedParameters = map[string]string{
	"passfile": "", "sslcertmode": "allow", "sslsni": "1", "min_protocol_version": "3.0", "max_protocol_version": "3.0",
}

// parameters turns a URL into all that pgx needs. Its errors quote nothing of the URL.
func parameters(address string) (map[string]string, error) {
	u, err := url.Parse(address)
	if err != nil || u.User.Username() == "" || strings.ContainsAny(u.Path, "{}") {
		return nil, errors.New("url must be like postgres://user:password@host/database, with a user and with no placeholder")
	}
	query, err := url.ParseQuery(u.RawQuery)
	all := maps.Clone(urlParameters)
	for key := range query {
		if _, known := all[key]; !known {
			err = errors.ErrUnsupported
		}
		all[key] = query.Get(key)
	}
	if err != nil {
		return nil, fmt.Errorf("the query of url can have only %s", strings.Join(slices.Sorted(maps.Keys(urlParameters)), ", "))
	}
	var hosts, ports []string
	for server := range strings.SplitSeq(u.Host, ",") {
		at := url.URL{Host: server}
		if at.Hostname() == "" || strings.Contains(server, "/") {
			return nil, errors.New("each host of url must be a name or an address")
		}
		hosts, ports = append(hosts, at.Hostname()), append(ports, cmp.Or(at.Port(), "5432"))
	}
	maps.Copy(all, fixedParameters)
	all["host"], all["port"], all["user"] = strings.Join(hosts, ","), strings.Join(ports, ","), u.User.Username()
	all["password"], _ = u.User.Password()
	all["dbname"] = cmp.Or(strings.TrimPrefix(u.Path, "/"), all["user"])
	return all, nil
}

// NamesFiles reports whether connecting to a URL would read files that it names.
func NamesFiles(address string) bool {
	all, _ := parameters(address) // one that cannot be parsed is never connected to
	return all["sslcert"]+all["sslkey"] != "" || all["sslrootcert"] != "" && all["sslrootcert"] != "system"
}

var quoteParameter = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// configOf reads the files that the URL names, so a renewed certificate serves the next connection.
func configOf(address string) (*pgconn.Config, error) {
	all, err := parameters(address)
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	for key, value := range all {
		fmt.Fprintf(&text, "%s='%s' ", key, quoteParameter.Replace(value))
	}
	config, err := pgconn.ParseConfig(text.String())
	if bad, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		bad.ConnString = ""
		return nil, errors.New("url:" + strings.TrimPrefix(bad.Error(), "cannot parse ``:"))
	} else if err != nil {
		return nil, err
	}
	config.RuntimeParams = map[string]string{"application_name": all["application_name"], "client_encoding": "UTF8"}
	if all["options"] != "" {
		config.RuntimeParams["options"] = all["options"]
	}
	return config, nil
}

// connect keeps the login out of its error, and the database's name if the rule's path is secret.
func connect(ctx context.Context, rule *virtualtopic.Rule) (*pgconn.PgConn, error) {
	config, err := configOf(rule.URL)
	if err != nil {
		return nil, err
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err == nil {
		return conn, nil
	}
	// There is an error for each address, with and without TLS. The server's own says the most.
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok {
		err = refused
	} else if unreached, ok := errors.AsType[*net.OpError](err); ok && unreached.Op == "dial" {
		err = unreached
	} else if failed, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		err = failed.Unwrap()
	}
	text := strings.ReplaceAll(err.Error(), `"`+config.User+`"`, virtualtopic.Hidden)
	if rule.SecretPath {
		text = strings.ReplaceAll(text, `"`+config.Database+`"`, virtualtopic.Hidden)
	}
	return nil, errors.New(strings.Join(strings.Fields(text), " "))
}
