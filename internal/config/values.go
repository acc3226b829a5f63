package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/goccy/go-yaml/ast"

	"github.com/vtmq/vtmq/internal/message"

	"github.com/vtmq/vtmq/storage"
)

// scalar passes on a value as it was written, so that the client ID 007 stays 007,
// but with the environment variables that it names filled in.
func (r *reader) scalar(set func(text string) error) setter {
	return func(node ast.Node) error {
		switch n := r.value(node).(type) {
		case *ast.NullNode:
			return errors.New("it has no value (text that starts with # needs quotes)")
		case *ast.AliasNode:
			return errors.New("text that starts with * needs quotes")
		case *ast.LiteralNode:
			return r.expanded(strings.TrimSpace(n.Value.Value), set)
		case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
			return r.expanded(n.GetToken().Value, set)
		}
		return errors.New("it must be a single value (text that starts with { or [ needs quotes)")
	}
}

func (r *reader) expanded(text string, set func(string) error) error {
	text, err := r.environment.expand(text)
	if err != nil {
		return err
	}
	return set(text)
}

// texts takes one text or a list.
func (r *reader) texts(into *[]string) setter {
	one := r.scalar(func(text string) error {
		*into = append(*into, text)
		return nil
	})
	return func(node ast.Node) error {
		if r.value(node).Type() == ast.SequenceType {
			return r.sequence(one)(node)
		}
		return one(node)
	}
}

// weights takes keys with numbers, and writes each as key=number.
func (r *reader) weights(into *[]string) setter {
	return func(node ast.Node) error {
		pairs, err := r.pairs(node)
		for _, pair := range pairs {
			err = cmp.Or(err, r.scalar(func(text string) error {
				return r.expanded(keyOf(pair), func(id string) error {
					*into = append(*into, id+"="+text)
					return nil
				})
			})(pair.Value))
		}
		return err
	}
}

func (r *reader) path(into *string) setter {
	return r.scalar(func(text string) error {
		if text == "" {
			return errors.New("it cannot be empty")
		} else if strings.Contains(text, "\n") {
			return errors.New("it must be the path of a file, and not its content")
		}
		*into = r.resolve(text)
		return nil
	})
}

func (r *reader) flag(into *bool) setter {
	return r.scalar(func(text string) error {
		if *into = strings.EqualFold(text, "true"); !*into && !strings.EqualFold(text, "false") {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		return nil
	})
}

func (r *reader) count(into *int, least int) setter {
	return r.scalar(func(text string) (err error) {
		if *into, err = strconv.Atoi(text); err != nil || *into < least {
			return fmt.Errorf("%q is not a whole number of at least %d", text, least)
		}
		return nil
	})
}

func size[T int | int64](r *reader, into *T, least, most uint64) setter {
	return r.scalar(func(text string) error { return setSize(into, text, least, most) })
}

func setSize[T int | int64](into *T, text string, least, most uint64) error {
	bytes, err := humanize.ParseBytes(text)
	switch {
	// The library drops commas, which would turn 1,5GB into 15GB.
	case err != nil || strings.Contains(text, ","):
		return fmt.Errorf("%q is not a size, such as 64MB or 1.5GiB", text)
	case bytes < least || bytes > most:
		return fmt.Errorf("%s is not between %d and %d bytes", text, least, most)
	}
	*into = T(bytes)
	return nil
}

func (r *reader) minFree(into *int64) setter {
	return r.scalar(func(text string) error {
		if text == "auto" {
			*into = storage.AutoMinFree
			return nil
		}
		return setSize(into, text, 0, math.MaxInt64)
	})
}

// duration takes seconds, days as in 30d, or Go's form as in 1h30m. With a least of 0,
// which means no limit, any other value must be at least a second.
func (r *reader) duration(into *time.Duration, least, most time.Duration) setter {
	return r.scalar(func(text string) error {
		d, err := message.ParseDuration(text)
		switch {
		case err != nil:
			return err
		case d < least || d > most:
			return fmt.Errorf("%s is not between %s and %s", text, least, most)
		case least == 0 && d != 0 && d < time.Second:
			return fmt.Errorf("%s is less than a second", text)
		}
		*into = d
		return nil
	})
}
