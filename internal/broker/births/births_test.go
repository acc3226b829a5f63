package births_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/births"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/sparkplug"
	sp "github.com/vtmq/vtmq/internal/sparkplug/sparkplugtest"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A rig is a table on a real store. Names are given without spBv1.0/.
type rig struct {
	*storage.Store
	t        *testing.T
	dir      string
	maxBytes int
	table    *births.Table
	close    func()
	full     error
	log      strings.Builder
}

func newRig(t *testing.T, maxBytes int) *rig {
	r := &rig{t: t, dir: t.TempDir(), maxBytes: maxBytes, close: func() {}}
	r.restart()
	return r
}

func (r *rig) Full() error { return r.full }

func (r *rig) restart() {
	r.close()
	r.Store, r.close = brokertest.OpenStore(r.t, r.dir)
	snapshot, err := r.Load()
	st.Must(r.t, err)
	r.table = births.Load(r, snapshot.Births, r.maxBytes, slog.New(slog.NewTextHandler(&r.log, nil)))
}

func inNamespace(names string) []string {
	return strings.Fields("spBv1.0/" + strings.ReplaceAll(names, " ", " spBv1.0/"))
}

// born notes a birth that gives alias 1 to a metric.
func (r *rig) born(names string, timestamp uint64, metric string) {
	r.table.Note(inNamespace(names), sparkplug.ReadBirth([]byte(sp.Timestamp(timestamp)+sp.Born(metric, 1, sp.Int8))))
}

// expect checks which metric has alias 1 on each topic. None has if the name is empty.
func (r *rig) expect(metrics map[string]string) {
	r.t.Helper()
	for names, metric := range metrics {
		value, _, err := r.table.Decode(append([]string{"plain"}, inNamespace(names)...), []byte(sp.Metric(sp.Alias(1), sp.IntValue(0xff))))
		if got := string(value.Payload()); metric == "" && err == nil || metric != "" && got != `{"`+metric+`":-1}` {
			r.t.Errorf("%s: got %s with error %v, want the metric %q", names, got, err, metric)
		}
	}
}

func (r *rig) expectAcrossRestart(metrics map[string]string) {
	r.t.Helper()
	r.expect(metrics)
	r.restart()
	r.expect(metrics)
}

func TestEachNodeAndDeviceHasItsLastBirth(t *testing.T) {
	t.Parallel()
	r := newRig(t, births.MaxBytes)
	r.born("g/NBIRTH/n", 1, "node")
	r.born("g/DBIRTH/n/d", 2, "first")
	r.born("g/DBIRTH/n/d", 1, "second")
	r.born("g/DBIRTH/n/e", 2, "other")
	r.born("g/DBIRTH/n/f", 2, "stale")
	r.table.Note(inNamespace("g/DBIRTH/n/f"), sparkplug.ReadBirth([]byte("unreadable")))
	r.expectAcrossRestart(map[string]string{
		"g/NDATA/n": "node", "g/NCMD/n": "node", "g/DDATA/n/d": "second", "g/DCMD/n/e": "other", "g/DDATA/n/f": "", "g/DDATA/n/g": "", "h/NDATA/n": "",
	})
}

func TestANodesBirthEndsTheEarlierOnesOfItsDevices(t *testing.T) {
	t.Parallel()
	r := newRig(t, births.MaxBytes)
	r.born("g/DBIRTH/n/earlier", 4, "m")
	r.born("g/DBIRTH/n/overtaking", 5, "m")
	r.born("g/DBIRTH/other/d", 4, "m")
	r.born("g/DBIRTH/undated/d", 0, "m")
	r.restart()
	r.born("g/NBIRTH/n", 5, "m")
	r.born("g/NBIRTH/undated", 0, "m")
	r.expectAcrossRestart(map[string]string{"g/DDATA/n/earlier": "", "g/DDATA/n/overtaking": "m", "g/DDATA/other/d": "m", "g/DDATA/undated/d": ""})
}

func TestTheNewestBirthUnderAnyNameHolds(t *testing.T) {
	t.Parallel()
	r := newRig(t, births.MaxBytes)
	r.born("a/NBIRTH/n b/NBIRTH/n", 9, "first")
	r.born("a/NBIRTH/n", 9, "second")
	r.restart()
	r.born("c/NBIRTH/n", 1, "third")
	r.expectAcrossRestart(map[string]string{
		"b/NDATA/n": "first", "a/NDATA/n b/NDATA/n": "second", "x/NDATA/n b/NDATA/n a/NDATA/n": "second", "a/NDATA/n c/NDATA/n": "third",
	})
}

func TestPastTheLimitTheLongestUnusedBirthsAreForgotten(t *testing.T) {
	t.Parallel()
	r := newRig(t, 8000)
	r.born("g/NBIRTH/busy", 1, "m")
	for i := range 100 {
		r.born(fmt.Sprint("g/NBIRTH/", i), 1, "m")
		r.expect(map[string]string{"g/NDATA/busy": "m"})
	}
	r.expectAcrossRestart(map[string]string{"g/NDATA/busy": "m", "g/NDATA/80": "", "g/NDATA/95": "m", "g/NDATA/99": "m"})
	st.Equal(t, "warnings", strings.Count(r.log.String(), "too many Sparkplug births"), 1)
}

func TestAFullStoreKeepsNoStaleBirth(t *testing.T) {
	t.Parallel()
	r := newRig(t, births.MaxBytes)
	r.born("g/NBIRTH/n", 1, "stale")
	r.full = errors.New("full")
	r.born("g/NBIRTH/n", 2, "m")
	r.expect(map[string]string{"g/NDATA/n": "m"})
	r.restart()
	r.expect(map[string]string{"g/NDATA/n": ""})
}
