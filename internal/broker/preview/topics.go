package preview

import "github.com/vtmq/vtmq/internal/page"

// renamedTopics lists the catalogue's topics that would get another actual name.
func (e *examiner) renamedTopics() {
	var renamed []string
	for _, view := range e.change.Catalogue.List() {
		if e.change.After.Actual(view.Topic) != view.Topic {
			renamed = append(renamed, view.Topic)
		}
	}
	e.Topics, e.TopicCount = page.First(renamed, MaxListed), new(len(renamed))
}
