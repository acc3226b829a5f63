package bench

import "testing"

func TestPoolFaultsShowInTheSum(t *testing.T) {
	inTurn := func(change func(members *[3][]uint64)) (members [3][]uint64) {
		for sequence := range uint64(100) {
			member := []int{0, 1, 2, 0, 1}[sequence%5]
			members[member] = append(members[member], sequence)
		}
		change(&members)
		return members
	}
	for name, c := range map[string]struct {
		change func(*[3][]uint64)
		want   Faults
	}{
		"none":              {func(*[3][]uint64) {}, Faults{}},
		"one to two":        {func(m *[3][]uint64) { m[2] = append(m[2], 99) }, Faults{Duplicated: 1}},
		"one for another":   {func(m *[3][]uint64) { m[2][0] = 1 }, Faults{Lost: 1, Duplicated: 1}},
		"out of order":      {func(m *[3][]uint64) { m[0][0], m[0][1] = m[0][1], m[0][0] }, Faults{Reordered: 1}},
		"the wrong members": {func(m *[3][]uint64) { m[0], m[2] = m[2], m[0] }, Faults{Misdirected: 40}},
	} {
		r := run{load: newLoad(Shape{Publishers: 1, Subscribers: 3, Pooled: true, Batch: 100, Window: 100}, Options{})}
		r.result.Published = 100
		r.load.publishers[0].window.reserve()
		for n, sequences := range inTurn(c.change) {
			for _, sequence := range sequences {
				r.load.subscribers[n].sources[0].share.observe(sequence)
				r.load.subscribers[n].delivered.Add(1)
			}
		}
		if r.count(); r.result.Faults != c.want {
			t.Errorf("%s: got %+v, want %+v", name, r.result.Faults, c.want)
		}
	}
}
