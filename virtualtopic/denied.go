package virtualtopic

// DeniedReaders counts the subscribers of the topic whom the ACL does not let read it, and returns the step for the first of them by ID.
func (t Topic) DeniedReaders(s *Subscriptions, publisherID string) (first Step, count int) {
	denied := map[Client]bool{}
	t.trace = func(step Step) {
		if step.Event != MayNotRead {
			return
		}
		if len(denied) == 0 || step.Client.ID < first.Client.ID {
			first = step
		}
		denied[step.Client] = true
	}
	t.findMatches(s, publisherID)
	return first, len(denied)
}
