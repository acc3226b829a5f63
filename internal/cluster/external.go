package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"
)

const (
	// leastPayload is the smallest max_payload of an existing NATS. It has room for the roster of mostExternalNodes.
	leastPayload      = 64 << 10
	mostExternalNodes = 200
	// Where an account bounds its streams, the log gets mostLogBytes if there is room, and needs leastLogBytes.
	mostLogBytes  = 1 << 30
	leastLogBytes = 32 << 20

	neededRights = "the login must be allowed to publish and subscribe on vtmq.> and _INBOX.>, and to publish on $JS.API.>"
)

// externalOptions keep a node trying through any outage of an existing NATS, and log what its operator must mend.
func externalOptions(log *slog.Logger) []nats.Option {
	warnings := rate.Sometimes{Interval: 10 * time.Second}
	return []nats.Option{nats.IgnoreAuthErrorAbort(), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		switch {
		case errors.Is(err, nats.ErrPermissionViolation):
			warnings.Do(func() { log.Warn("NATS has denied a subject; "+neededRights, "detail", err.Error()) })
		case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrAuthExpired), errors.Is(err, nats.ErrAuthRevoked):
			warnings.Do(func() { log.Warn("NATS refuses this node's login, and the node keeps trying", "detail", err.Error()) })
		default:
			log.Debug("NATS client", "error", err)
		}
	})}
}

func checkPayloadLimit(conn *nats.Conn) error {
	if limit := conn.MaxPayload(); limit < leastPayload {
		return fmt.Errorf("cluster: the max_payload of that NATS is %d bytes, and vtmq needs at least %d", limit, leastPayload)
	}
	return nil
}

// createStream makes the log's stream within the limits of the account. A stream that is full drops its oldest
// records: a node that still needed them copies the leader's store, whereas refusing records would refuse claims too.
func createStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return nil, err
	}
	// An account has either limits for each number of copies, or one set that counts every copy.
	tier, tiered := account.Tiers[fmt.Sprint("R", config.Replicas)]
	counted := int64(1)
	if !tiered {
		tier, counted = account.Tier, int64(config.Replicas)
	}
	if limits := tier.Limits; limits.MaxBytesRequired || limits.MaxStore > 0 || limits.StoreMaxStreamBytes > 0 {
		if config.MaxBytes = mostLogBytes; limits.StoreMaxStreamBytes > 0 {
			config.MaxBytes = min(config.MaxBytes, limits.StoreMaxStreamBytes)
		}
		if limits.MaxStore > 0 { // half, because NATS counts a record before it drops the oldest
			config.MaxBytes = min(config.MaxBytes, (limits.MaxStore-int64(max(tier.Store, tier.ReservedStore)))/counted/2)
		}
		if config.MaxBytes < leastLogBytes {
			return nil, fatalError{fmt.Errorf("the limits of the NATS account leave %d bytes for the stream %s, and vtmq needs at least %d", max(config.MaxBytes, 0), streamName, leastLogBytes)}
		}
	}
	return js.CreateStream(ctx, config)
}
