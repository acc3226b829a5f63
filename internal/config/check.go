package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
)

// Check holds a config that a program has made to all that Read asks of a file's values.
func (c *Config) Check() error {
	if c.HTTP == "" || c.Storage.Dir == "" {
		return fmt.Errorf("http and storage.dir cannot be empty; start from the defaults, and for no HTTP port use %q", Off)
	}
	return c.Redact(cmp.Or(check(reflect.ValueOf(c), "", ""), check(reflect.ValueOf(c.Descriptions), "", "rules"), c.checkRealms()))
}

// check takes the part of a Config that is under the key. A single value is written out as text and read again.
func check(v reflect.Value, tag reflect.StructTag, key string) error {
	var inner, own error
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			inner = check(v.Elem(), tag, key)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if name := keyOfField(field); name != "" {
				inner = cmp.Or(inner, check(value, field.Tag, strings.TrimPrefix(key+"."+name, ".")))
			}
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			inner = cmp.Or(inner, check(item, tag, key))
		}
	case reflect.Map:
		for name, item := range v.Seq2() {
			inner = cmp.Or(inner, check(item, tag, key+"."+name.String()))
		}
	default:
		isAuto := tag.Get("is") == "size or auto" && v.Int() == storage.AutoMinFree
		if isUnset := v.IsZero() && tag.Get("min") == ""; !isUnset && !isAuto {
			own = set(reflect.New(v.Type()).Elem(), tag, fmt.Sprint(v))
		}
	}
	if own = cmp.Or(own, checkTogether(v.Interface())); inner == nil && own != nil {
		return fmt.Errorf("%s: %w", key, own)
	}
	return inner
}

// checkTogether checks the values of one part of a Config against each other.
func checkTogether(part any) error {
	switch part := part.(type) {
	case []Listener:
		if len(part) == 0 {
			return errors.New("it needs at least one, such as '- url: mqtt://127.0.0.1:1883'")
		}
	case Listener:
		return checkListener(part)
	case map[string]Auth:
		return checkRealmNames(part)
	case Remote:
		return part.Check()
	case Cluster:
		return part.Check()
	case [][]string:
		return semantic.CheckSynonyms(part)
	case catalogue.DescribeRequest:
		return part.Check()
	}
	return nil
}
