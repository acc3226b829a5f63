// Package control defines each command once: its name, fields, help, and who may run it.
// $ctrl/, the HTTP API, the CLI and the config file are adapters on this one table.
package control

import (
	"slices"

	"github.com/vtmq/vtmq/internal/suggest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Command is one row of the table.
type Command struct {
	Name    string
	Summary string
	Help    string
	Example string
	Fields  []Field
	// Makes is the kind of rule that the command makes, if any.
	Makes virtualtopic.Kind
	// InConfig is set if the command can stand under rules: in the config file though it makes no rule.
	InConfig bool
	// ForAll is set if a client that is not an operator may run it, for itself.
	ForAll bool
	// ForPrograms is set if it makes no sense on the command line.
	ForPrograms bool

	run func(*Service, call) (Reply, error)
}

// A Field is one member of a command's JSON object.
type Field struct {
	Name     string
	Help     string
	Required bool
	// Positional fields can be given to the CLI without their names, in the table's order.
	Positional bool
	// Unless names a field that takes this one's place.
	Unless string
	// List fields take one text or several.
	List bool
	// Flag fields take true or false.
	Flag bool
	// Payload fields hold messages, so any JSON value stands for its own text.
	Payload    bool
	MayBeEmpty bool
	// Number fields take a whole number, which only a Signed one lets be negative.
	Number, Signed bool
	// Items fields take a list of commands.
	Items bool
	// OfChange fields are about a change as a whole, so no item of a list has them.
	OfChange bool
	// Weights fields take numbers by client ID. As a List, each is written id=number.
	Weights bool
	// Headers fields take texts by name. As a List, each is written Name: value.
	Headers bool
	// Scopes is set for the tenant that the other fields are in.
	Scopes bool
}

var commands []*Command

// The table is put together here, since apply looks commands up in it.
func init() {
	commands = slices.Concat(ruleCommands, recordCommands, changeCommands, quotaCommands, inspectCommands, overviewCommands, meaningCommands, directCommands, banCommands, []*Command{usersCommand, reloadCommand, clusterCommand, backupCommand})
	for _, c := range commands {
		addTenantField(c)
	}
}

// Commands returns the table.
func Commands() []*Command { return commands }

// Lookup finds a command by name.
func Lookup(name string) (*Command, error) { return lookup("command", name, commands, commandName) }

// LookupRule finds a command that can stand under rules: in the config file.
func LookupRule(name string) (*Command, error) {
	return lookupPart(name, func(c *Command) bool { return c.Makes != "" || c.InConfig })
}

// lookupPart finds a command as an item of a list.
func lookupPart(name string, allowed func(*Command) bool) (*Command, error) {
	found, err := lookup("kind of rule", name, slices.DeleteFunc(slices.Clone(commands), func(c *Command) bool { return !allowed(c) }), commandName)
	if err != nil {
		return nil, err
	}
	part := *found
	part.Fields = slices.DeleteFunc(slices.Clone(part.Fields), func(f Field) bool { return f.OfChange })
	return &part, nil
}

func commandName(c *Command) string { return c.Name }

// Field finds one of the command's fields by name.
func (c *Command) Field(name string) (Field, error) {
	return lookup("field", name, c.Fields, func(f Field) string { return f.Name })
}

// lookup finds a thing of some kind by its name, or else offers the nearest name.
func lookup[T any](kind, name string, among []T, nameOf func(T) string) (none T, _ error) {
	var names []string
	for _, item := range among {
		if nameOf(item) == name {
			return item, nil
		}
		names = append(names, nameOf(item))
	}
	return none, suggest.Unknown(kind, name, names)
}
