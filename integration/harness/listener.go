package harness

// Listener is the running broker as seen through one of its MQTT listeners, by its place in the config.
// It serves to connect and to run commands until the broker ends.
func (b *Broker) Listener(index int) *Broker {
	view := *b
	if view.urls[0].Scheme == "http" {
		index++
	}
	view.urls = b.urls[index : index+1]
	return &view
}
