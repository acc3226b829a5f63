package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// ApplyCommand is the command whose rules the CLI reads from a file.
const ApplyCommand = "apply"

// An Item is one entry of apply's rules: a command that makes or removes a rule, or sets a user, with its fields.
type Item struct {
	Command *Command
	Request
}

// MarshalJSON writes the item in the config's form.
func (i Item) MarshalJSON() ([]byte, error) {
	return slices.Concat([]byte("{"), Encode(i.Command.Name), []byte(":"), Encode(i.Request), []byte("}")), nil
}

// LookupItem finds a command that apply takes. It has none of the fields that are for the change as a whole.
func LookupItem(name string) (*Command, error) {
	if name == "describe" {
		return nil, errors.New("describe makes no rule, so it cannot be applied with rules; run it by itself")
	}
	return lookupPart(name, func(c *Command) bool { return c.Makes != "" || c.Name == "remove" || c.Name == UserCommand })
}

func readItems(value json.RawMessage) (items []Item, err error) {
	var objects []json.RawMessage
	if json.Unmarshal(value, &objects) != nil || objects == nil {
		return nil, errors.New(`rules must be a list, such as [{"forward":{"from":"old/#","to":"new/#"}}]`)
	}
	items = make([]Item, len(objects))
	commands := map[string]*Command{}
	for i, object := range objects {
		if items[i], err = readItem(object, commands); err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return items, nil
}

// readItem keeps the commands that it has looked up, so that many items can share one.
func readItem(object json.RawMessage, commands map[string]*Command) (item Item, err error) {
	members, _, err := readObject("", object)
	if err != nil || len(members) != 1 {
		return item, errors.New(`an item is one command with its fields, such as {"forward":{"from":"old/#","to":"new/#"}}`)
	}
	name := members[0].name
	if commands[name] == nil {
		if commands[name], err = LookupItem(name); err != nil {
			return item, err
		}
	}
	item.Command = commands[name]
	if members, _, err = readObject("", members[0].value); err == nil {
		item.Request, err = item.Command.parse(members)
	}
	return item, err
}
