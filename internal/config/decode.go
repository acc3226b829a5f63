package config

import (
	"errors"
	"reflect"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// sectionOf finds the section of a key that has lost its indent.
var sectionOf = func() map[string]string {
	found := map[string]string{}
	for name, section := range map[string]any{"storage": Storage{}, "auth": Auth{}, "limits": Limits{}, "semantic": Semantic{}, "direct": Direct{}} {
		for field := range reflect.TypeOf(section).Fields() {
			found[keyOfField(field)] = name
		}
	}
	delete(found, "")
	return found
}()

// keyOfField is empty for a field that no file can set.
func keyOfField(field reflect.StructField) string {
	return strings.TrimPrefix(field.Tag.Get("yaml"), "-")
}

// into returns the setter for a part of a Config, which its type and its tag decide.
func (r *reader) into(v reflect.Value, tag reflect.StructTag) setter {
	return func(node ast.Node) error {
		if err := r.decode(node, v, tag); err != nil {
			return err
		}
		return checkTogether(v.Interface())
	}
}

func (r *reader) decode(node ast.Node, v reflect.Value, tag reflect.StructTag) error {
	switch into := v.Addr().Interface().(type) {
	case *[]string:
		return r.texts(into, tag)(node)
	case *[][]string:
		return r.synonyms(into)(node)
	case *[]virtualtopic.Spec:
		return r.sequence(r.rule)(node)
	case *[]Listener:
		*into = nil
		return r.sequence(func(item ast.Node) error {
			*into = append(*into, Listener{})
			return r.into(v.Index(v.Len()-1), "")(item)
		})(node)
	case *map[string]Remote:
		return r.remotes(node, into)
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return r.into(v.Elem(), tag)(node)
	case reflect.Struct:
		known := keys{}
		for field, value := range v.Fields() {
			if key := keyOfField(field); key != "" {
				known[key] = r.into(value, field.Tag)
			}
		}
		return r.mapping(known)(node)
	}
	return r.scalar(func(text string) error {
		err := set(v, tag, text)
		if tag.Get("is") == "path" {
			v.SetString(r.resolve(text))
		}
		return err
	})(node)
}

func (r *reader) remotes(node ast.Node, into *map[string]Remote) error {
	pairs, err := r.pairs(node)
	if len(pairs) > 0 {
		*into = map[string]Remote{}
	}
	for _, pair := range pairs {
		var remote Remote
		if err := r.into(reflect.ValueOf(&remote).Elem(), "")(pair.Value); err != nil {
			return r.at(pair.Key, keyOf(pair), err)
		}
		(*into)[keyOf(pair)] = remote
	}
	return err
}

func (r *reader) synonyms(into *[][]string) setter {
	return r.sequence(func(node ast.Node) error {
		var group []string
		if r.value(node).Type() != ast.SequenceType {
			return errors.New("each item is a list of words that mean the same, such as '- [boiler, heater]'")
		}
		if err := r.texts(&group, "")(node); err != nil {
			return err
		}
		*into = append(*into, group)
		return semantic.CheckSynonyms([][]string{group})
	})
}
