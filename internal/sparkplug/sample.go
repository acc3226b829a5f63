package sparkplug

import "maps"

// A sample is one value of a metric. A message may have several of the same metric.
type sample struct {
	name string
	age  age
	// details are as $sparkplug has them, with the value.
	details    object
	isTemplate bool
	members    []sample
}

// An age orders the samples of one metric. A current value is newer than any historical one.
type age struct {
	isHistorical bool
	timestamp    optional
}

func (a age) isOlder(than age) bool {
	if a.isHistorical != than.isHistorical {
		return a.isHistorical
	}
	return a.timestamp.value < than.timestamp.value
}

// newest gives the value and the details of each metric's newest sample, by name. Of equally old ones it takes the last.
// A sample of a template may have only the members that changed, so those of all its samples are taken together.
func newest(samples []sample) (values, details object) {
	type choice struct {
		*sample
		members   []sample
		templates int
	}
	choices := make(map[string]choice, len(samples))
	for i := range samples {
		s := &samples[i]
		c := choices[s.name]
		if c.sample == nil || !s.age.isOlder(c.age) {
			c.sample = s
		}
		if s.isTemplate {
			c.members, c.templates = append(c.members, s.members...), c.templates+1
		}
		choices[s.name] = c
	}
	values, details = make(object, len(choices)), make(object, len(choices))
	for name, c := range choices {
		chosen := c.details
		if c.isTemplate && c.templates > 1 {
			chosen = maps.Clone(chosen)
			chosen["value"], chosen["metrics"] = newest(c.members)
		}
		values[name], details[name] = chosen["value"], chosen
	}
	return values, details
}
