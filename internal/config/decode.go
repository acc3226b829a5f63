package config

import (
	"cmp"
	"errors"
	"reflect"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/semantic/embedding"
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

// decode reads a part of a Config, in the form that its type and its tag decide.
func (r *reader) decode(node ast.Node, v reflect.Value, tag reflect.StructTag) (err error) {
	switch into := v.Addr().Interface().(type) {
	case *[]string:
		return r.texts(node, into, tag)
	case *[][]string:
		err = r.sequence(node, func(group ast.Node) error { return r.synonyms(group, into) })
		return cmp.Or(err, checkTogether(*into))
	case *[]virtualtopic.Spec:
		return r.sequence(node, r.rule)
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return r.decode(node, v.Elem(), tag)
	case reflect.Slice:
		v.SetZero()
		err = r.sequence(node, func(item ast.Node) error {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			return r.decode(item, v.Index(v.Len()-1), tag)
		})
	case reflect.Map:
		err = r.eachPair(node, func(pair *ast.MappingValueNode) error {
			if v.IsNil() {
				v.Set(reflect.MakeMap(v.Type()))
			}
			item := reflect.New(v.Type().Elem()).Elem()
			err := r.decode(pair.Value, item, tag)
			v.SetMapIndex(reflect.ValueOf(keyOf(pair)), item)
			return r.at(pair.Key, keyOf(pair), err)
		})
	case reflect.Struct:
		known := keys{}
		for field, value := range v.Fields() {
			if key := keyOfField(field); key != "" {
				known[key] = func(node ast.Node) error { return r.decode(node, value, field.Tag) }
			}
		}
		err = r.mapping(node, known)
	default:
		text, err := r.scalar(node)
		err = cmp.Or(err, set(v, tag, text))
		switch tag.Get("is") {
		case "path":
			v.SetString(r.resolve(text))
		case "model":
			v.SetString(embedding.Resolve(text, r.resolve(".")))
		}
		return err
	}
	return cmp.Or(err, checkTogether(v.Interface()))
}

func (r *reader) synonyms(node ast.Node, into *[][]string) error {
	if r.value(node).Type() != ast.SequenceType {
		return errors.New("each item is a list of words that mean the same, such as '- [boiler, heater]'")
	}
	var group []string
	err := r.texts(node, &group, "")
	*into = append(*into, group)
	return cmp.Or(err, semantic.CheckSynonyms([][]string{group}))
}
