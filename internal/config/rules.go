package config

import (
	"cmp"
	"errors"
	"io"

	"github.com/goccy/go-yaml/ast"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/virtualtopic"
)

// ReadRules reads a file for apply: a list like the config's rules, by itself or under that key.
func ReadRules(name string, file io.Reader) ([]control.Item, error) {
	text, err := readText(name, file)
	if err != nil {
		return nil, err
	}
	r, items := &reader{file: name, anchors: map[string]ast.Node{}}, []control.Item{}
	list := func(node ast.Node) error {
		return r.sequence(node, func(node ast.Node) error {
			item, err := r.item(node, control.LookupItem)
			items = append(items, item)
			return err
		})
	}
	err = r.document(text, func(node ast.Node) error {
		if r.value(node).Type() == ast.SequenceType {
			return list(node)
		}
		return r.mapping(node, keys{"rules": list})
	})
	return items, err
}

// item reads one command with its fields, through the command table.
func (r *reader) item(node ast.Node, lookup func(string) (*control.Command, error)) (item control.Item, err error) {
	pairs, err := r.pairs(node)
	if err != nil || len(pairs) != 1 {
		return item, errors.New(`a rule is one command with its fields, such as '- forward: {from: "old/#", to: "new/#"}'`)
	}
	if item.Command, err = lookup(keyOf(pairs[0])); err != nil {
		return item, err
	}
	fields, secretPath := keys{}, false
	for _, field := range item.Command.Fields {
		fields[field.Name] = func(node ast.Node) (err error) {
			var values []string
			if field.Weights {
				err = r.namedValues(node, "=", &values)
			} else if field.Headers {
				err = r.namedValues(node, ": ", &values)
			} else {
				err = r.texts(node, &values, "")
			}
			if field.Name == "url" && len(values) > 0 {
				secretPath = pathIsExpanded(r.value(node).String(), values[0])
			}
			return cmp.Or(err, item.Set(field, values))
		}
	}
	if err := r.mapping(pairs[0].Value, fields); err != nil {
		return item, r.at(pairs[0].Key, item.Command.Name, err)
	}
	if secretPath && item.SecretPath == nil {
		item.SecretPath = &secretPath
	}
	return item, item.Command.Check(&item.Request)
}

// rule reads one item of the config's rules.
func (r *reader) rule(node ast.Node) error {
	c := r.config
	item, err := r.item(node, control.LookupRule)
	if err != nil {
		return err
	}
	if item.Command.Makes == "" {
		request := item.DescribeRequest()
		if c.Descriptions = append(c.Descriptions, request); request.Forget {
			return errors.New("forget is for commands; here, remove the line instead")
		}
		return request.Check()
	}
	pairs, _ := r.pairs(node) // item has read them
	c.Rules = append(c.Rules, item.Command.Spec(&item.Request, virtualtopic.ByConfig))
	c.ruleLines = append(c.ruleLines, lineOf(pairs[0].Key))
	return nil
}
