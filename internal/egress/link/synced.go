package link

import "github.com/vtmq/vtmq/storage"

// syncedValues are what a link's bridges last knew of the remote's retained values, by topic. They belong to its goroutine.
type syncedValues struct {
	store   storage.SyncedValues
	remote  string
	byTopic map[string]storage.SyncedValue // nil until they are loaded
}

func (sv *syncedValues) load() error {
	if sv.byTopic != nil {
		return nil
	}
	loaded := map[string]storage.SyncedValue{}
	err := sv.store.ReadSyncedValues(sv.remote, func(v storage.SyncedValue) { loaded[v.Topic] = v })
	if err == nil {
		sv.byTopic = loaded
	}
	return err
}

func (sv *syncedValues) put(name string, digest uint64, visibility storage.Visibility) storage.Ticket {
	v := storage.SyncedValue{Topic: name, Digest: digest, Visibility: visibility}
	if old, known := sv.byTopic[name]; old == v || !known && len(sv.byTopic) >= maxStale {
		return 0
	}
	sv.byTopic[name] = v
	return sv.store.SaveSyncedValue(sv.remote, v)
}

func (sv *syncedValues) markVisible(name string) {
	if v, known := sv.byTopic[name]; known {
		sv.put(name, v.Digest, storage.Visible)
	}
}

func (sv *syncedValues) forget(name string) storage.Ticket {
	if _, known := sv.byTopic[name]; !known {
		return 0
	}
	delete(sv.byTopic, name)
	return sv.store.DeleteSyncedValue(sv.remote, name)
}

func (sv *syncedValues) forgetWhere(test func(name string) bool) {
	for name := range sv.byTopic {
		if test(name) {
			sv.forget(name)
		}
	}
}

// isCrossed reports whether both sides have set a topic at about the same time, so that it has to be looked up.
func (sv *syncedValues) isCrossed(name string) bool {
	v, known := sv.byTopic[name]
	return known && v.Digest == 0
}
