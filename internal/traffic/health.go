package traffic

// Health is what is amiss with some receivers. It is zero while they take all that they are sent.
type Health struct {
	// Offline counts the subscribers that are not connected, and Failing the pushes, proxies and bridges that get nothing out.
	Offline int `json:"offline,omitempty"`
	Failing int `json:"failing,omitempty"`
	// Dropping counts the receivers that are losing messages, and DropReason is why one of them is.
	Dropping   int    `json:"dropping,omitempty"`
	DropReason string `json:"drop_reason,omitempty"`
	// Queued is how many messages wait for them.
	Queued int64 `json:"queued,omitempty"`
	// Trouble is why one of them is failing.
	Trouble string `json:"trouble,omitempty"`
	// Receivers is how many there are, sound or not.
	Receivers int `json:"receivers,omitempty"`
}

// A healthSum adds each receiver up once, however many hops lead to it.
type healthSum struct {
	Health
	added map[*Health]bool
}

func (sum *healthSum) add(h *Health) {
	if h == nil || sum.added[h] {
		return
	} else if sum.added == nil {
		sum.added = map[*Health]bool{}
	}
	sum.added[h] = true
	sum.Health = Health{
		Offline: sum.Offline + h.Offline, Failing: sum.Failing + h.Failing, Dropping: sum.Dropping + h.Dropping, Queued: sum.Queued + h.Queued,
		DropReason: max(sum.DropReason, h.DropReason), Trouble: max(sum.Trouble, h.Trouble), Receivers: len(sum.added),
	}
}
