package bench

import (
	"context"
	"fmt"
	"strings"
)

// subscribed is the name under which subscribers take a topic.
func (l *load) subscribed(lastLevel string) string {
	if l.shape.Forwards > 0 {
		return l.topic("new/" + lastLevel)
	}
	return l.topic(lastLevel)
}

// forward makes the shape's forwards, as one change.
func (l *load) forward(ctx context.Context) error {
	if l.shape.Forwards == 0 {
		return nil
	}
	const item = `{"forward":{"from":%q,"to":%q}}`
	items := []string{fmt.Sprintf(item, l.topic("+"), l.subscribed("+"))}
	if l.shape.Mapped {
		items[0] = fmt.Sprintf(`{"forward":{"from":%q,"to":%q,"map":%q}}`, l.topic("+"), l.subscribed("+"), mapProgram)
	}
	for n := 1; n < l.shape.Forwards; n++ {
		items = append(items, fmt.Sprintf(item, l.topic(fmt.Sprint("from/", n, "/#")), l.topic(fmt.Sprint("to/", n, "/#"))))
	}
	return l.apply(ctx, items)
}

// apply makes or removes rules, and notes those that it has made.
func (l *load) apply(ctx context.Context, items []string) (err error) {
	l.ruleIDs, err = l.command(ctx, "apply", []byte(`{"discard":true,"rules":[`+strings.Join(items, ",")+`]}`))
	return err
}

func (l *load) removeRules(ctx context.Context) error {
	if len(l.ruleIDs) == 0 {
		return nil
	}
	items := make([]string, len(l.ruleIDs))
	for i, id := range l.ruleIDs {
		items[i] = fmt.Sprintf(`{"remove":{"id":%q}}`, id)
	}
	return l.apply(ctx, items)
}
