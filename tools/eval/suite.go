// Package eval measures routing by meaning on suites of labelled messages, with the code that
// routes.
//
// A suite is a folder with two files of one JSON object a line: topics.jsonl ("topic", and
// perhaps "description" and "examples") and cases.jsonl ("message", and the right "topic", or
// null where none fits).
package eval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/vtmq/vtmq/semantic"
)

const (
	topicsFile = "topics.jsonl"
	casesFile  = "cases.jsonl"
)

// A Suite is a catalogue and the messages to route in it.
type Suite struct {
	Name   string
	Topics []semantic.Topic
	Cases  []Case
}

// A Case is a message and the topic that it belongs to, which is empty if none fits.
type Case struct {
	Message, Topic string
}

// Load reads the suite in dir or, if that is not one, the suites in its folders.
func Load(dir string) ([]Suite, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	dirs := []string{dir}
	if !isSuite(dir) {
		dirs = nil
		for _, entry := range entries {
			if child := filepath.Join(dir, entry.Name()); isSuite(child) {
				dirs = append(dirs, child)
			}
		}
	}
	if len(dirs) == 0 {
		return nil, fmt.Errorf("%s: no %s and %s here, nor in the folders inside", dir, topicsFile, casesFile)
	}
	suites := make([]Suite, len(dirs))
	for i, dir := range dirs {
		if suites[i], err = loadSuite(dir); err != nil {
			return nil, err
		}
	}
	return suites, nil
}

// isSuite accepts half a suite, so that the missing file is reported.
func isSuite(dir string) bool {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return false
	}
	_, topics := os.Stat(filepath.Join(dir, topicsFile))
	_, cases := os.Stat(filepath.Join(dir, casesFile))
	return !errors.Is(topics, fs.ErrNotExist) || !errors.Is(cases, fs.ErrNotExist)
}

type topicLine struct {
	Topic       string    `json:"topic"`
	Description string    `json:"description"`
	Examples    []message `json:"examples"`
}

type caseLine struct {
	Message *message        `json:"message"`
	Topic   json.RawMessage `json:"topic"` // raw, to tell null from absent
}

// A message is written as a string or, to spare the escaping, as the JSON payload itself.
type message string

func (m *message) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		*m = message(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(m))
}

func loadSuite(dir string) (Suite, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return Suite{}, err
	}
	suite := Suite{Name: filepath.Base(absolute)}
	known := make(map[string]bool)
	err = readLines(filepath.Join(dir, topicsFile), func(line topicLine) error {
		if line.Topic == "" {
			return errors.New(`"topic" is missing`)
		}
		if known[line.Topic] {
			return fmt.Errorf("topic %q is listed twice", line.Topic)
		}
		known[line.Topic] = true
		topic := semantic.Topic{Name: line.Topic, Description: line.Description}
		for _, example := range line.Examples {
			topic.Examples = append(topic.Examples, string(example))
		}
		suite.Topics = append(suite.Topics, topic)
		return nil
	})
	if err != nil {
		return Suite{}, err
	}
	err = readLines(filepath.Join(dir, casesFile), func(line caseLine) error {
		if line.Message == nil {
			return errors.New(`"message" is missing`)
		}
		next := Case{Message: string(*line.Message)}
		if json.Unmarshal(line.Topic, &next.Topic) != nil {
			return errors.New(`"topic" must be the right topic, or null if none fits`)
		}
		if next.Topic != "" && !known[next.Topic] {
			return fmt.Errorf("topic %q is not in %s", next.Topic, topicsFile)
		}
		suite.Cases = append(suite.Cases, next)
		return nil
	})
	return suite, err
}

func readLines[Line topicLine | caseLine](path string, use func(Line) error) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if len(bytes.TrimSpace(data)) == 0 {
		return fmt.Errorf("%s: the file is empty", path)
	}
	for i, text := range bytes.Split(data, []byte("\n")) {
		if len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		var line Line
		if err = json.Unmarshal(text, &line); err == nil {
			err = use(line)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", path, i+1, withoutGoTypes(err))
		}
	}
	return nil
}

func withoutGoTypes(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return err
	case mismatch.Field == "":
		return errors.New("each line must be a JSON object")
	}
	return fmt.Errorf("%q cannot be a JSON %s", mismatch.Field, mismatch.Value)
}
