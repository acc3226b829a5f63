package retained

// When a forward makes one topic of two that both have a retained value, the newer value wins.
// The other is displaced: it is kept under the name that it was published under, is sent to
// nobody, and comes back if the forward is undone or gets another to.

// Displaced lists the displaced values under filters, oldest first.
func (v *Values) Displaced(filters []string) []*Value {
	v.mu.Lock()
	defer v.mu.Unlock()
	return matching(&v.displaced, filters)
}

// ExpireDisplaced deletes the displaced values that have expired, and those that no change can bring
// back any more. inHistory says whether a change can still be undone. The rules must stand still.
func (v *Values) ExpireDisplaced(inHistory func(change uint64) bool) {
	var values []*Value
	v.mu.Lock()
	v.displaced.All(func(value *Value) { values = append(values, value) })
	v.mu.Unlock()
	for _, value := range values {
		if value.Body.Expired() || !inHistory(value.DisplacedIn) && len(v.rules.Names(value.Topic)) == 1 {
			v.mu.Lock()
			v.deleteDisplaced(value.Topic)
			v.mu.Unlock()
		}
	}
}

// place gives a topic a value that lies nowhere else, unless the topic has a newer one. Like the functions below, it needs mu.
func (v *Values) place(value Value, to string) {
	value.Topic, value.DisplacedIn = to, 0
	// Of the values with one name only the newest is kept, in whichever order they meet.
	if earlier, ok := v.displaced.Get(value.PublishedAs); ok && earlier.Stamp < value.Stamp {
		v.deleteDisplaced(value.PublishedAs)
	}
	if there, ok := v.byTopic.Get(to); ok {
		v.returnValue(there) // a value that is about to leave must not displace this one
	}
	if there, clash := v.byTopic.Get(to); clash && there.Stamp >= value.Stamp {
		v.displace(value, there)
		return
	} else if clash {
		v.displace(*there, &value)
	}
	v.put(&value)
	v.store.SaveRetained(value)
	v.moved = append(v.moved, &value)
}

// displace keeps the older of two values, unless the newer one was published under the same name.
func (v *Values) displace(older Value, newer *Value) {
	name := v.publishedAs(&older)
	if kept, ok := v.displaced.Get(name); name == newer.PublishedAs || ok && kept.Stamp > older.Stamp {
		return
	}
	older.Topic, older.PublishedAs, older.DisplacedIn = name, name, max(v.revision, 1)
	v.displaced.Put(name, &older)
	v.store.SaveRetained(older)
}

// restore gives a displaced value to the topic that its name now stands for, unless that has a newer one.
func (v *Values) restore(value *Value) {
	to := v.rules.Actual(value.Topic)
	there, clash := v.byTopic.Get(to)
	if current, _ := v.displaced.Get(value.Topic); current == value && (!clash || there.Stamp < value.Stamp) {
		v.deleteDisplaced(value.Topic)
		v.place(*value, to)
	}
}

func (v *Values) deleteDisplaced(name string) {
	if value, ok := v.displaced.Get(name); ok {
		v.displaced.Delete(name)
		v.store.DeleteRetained(value.Key())
	}
}
