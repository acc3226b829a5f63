package message

// Clip shortens a client's text for the log or the history.
func Clip(text string) string {
	const most = 256
	if len(text) > most {
		return text[:most] + "..."
	}
	return text
}
