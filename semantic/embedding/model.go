// Package embedding turns a text into a vector, with a sentence-transformers model of the BERT family.
// Texts that mean much the same get vectors that point the same way. Only Get uses the network.
package embedding

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/vtmq/vtmq/semantic/embedding/hub"
	"github.com/vtmq/vtmq/semantic/embedding/tokenizer"
)

const (
	// DefaultModel is the model that is fetched and used when none is named.
	DefaultModel = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
	// Off stands in place of a model's name, for no model.
	Off = "off"
	// MaxTokens is how much of a text counts, which is about 90 English words. It is a multiple of matrix.TileColumns.
	MaxTokens = 128
)

// A Model is safe for concurrent use. Its memory and its open file are released when it is no longer referred to.
type Model struct {
	// Logger is told once if the model's file fails. It may be set before the first Embed.
	Logger *slog.Logger

	manifest  manifest
	id        string
	prefix    string
	tokenizer *tokenizer.Tokenizer
	encoder   *encoder
	file      *os.File
	asOpened  fs.FileInfo
	failed    atomic.Bool
}

// Open loads a model from a folder, or by the name under which it was fetched. The empty name is DefaultModel if that
// has been fetched. If it has not, or the name is Off, Open returns nil and no error.
func Open(nameOrFolder string) (*Model, error) {
	if nameOrFolder == Off {
		return nil, nil
	}
	if folder := Resolve(nameOrFolder, "."); filepath.IsAbs(folder) {
		if _, err := os.Stat(folder); err != nil {
			return nil, fmt.Errorf("%w; 'vtmq model get --to %s' fetches a model into it", err, folder)
		}
		stored := manifest{Name: "NAME"}
		_ = readJSON(os.DirFS(folder), manifestFile, &stored) // if it cannot be read, the user has to supply the name
		return open(folder, filepath.Base(folder), "vtmq model get "+stored.Name+" --to "+folder)
	}
	name, folder := fullName(nameOrFolder), ""
	cached, err := hub.Cache(name)
	if err == nil {
		folder, err = cached.Current()
	}
	command := strings.TrimSpace("vtmq model get " + nameOrFolder)
	switch {
	case nameOrFolder == "" && (folder == "" || !isComplete(folder)):
		return nil, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s is neither a folder nor a model in %s; '%s' fetches it", nameOrFolder, filepath.Dir(string(cached)), command)
	case err != nil:
		return nil, err
	}
	return open(folder, name, command)
}

// Resolve returns a name as it is, and a folder as an absolute path, taking a relative one from base.
// A folder is whatever is one, or cannot be a name.
func Resolve(nameOrFolder, base string) string {
	if nameOrFolder == "" || nameOrFolder == Off || filepath.IsAbs(nameOrFolder) {
		return nameOrFolder
	}
	folder, err := filepath.Abs(filepath.Join(base, nameOrFolder))
	if info, missing := os.Stat(folder); err == nil && (missing == nil && info.IsDir() || hub.CheckName(fullName(nameOrFolder)) != nil) {
		return folder
	}
	return nameOrFolder
}

// fullName adds the owner that sentence-transformers assumes for a name without one.
func fullName(name string) string {
	if name = cmp.Or(name, DefaultModel); !strings.Contains(name, "/") {
		return "sentence-transformers/" + name
	}
	return name
}

// isComplete tells a model that was fetched from one of which another program cached only some files.
func isComplete(folder string) bool {
	return exists(folder, manifestFile) || !slices.ContainsFunc(allFiles, func(file string) bool { return !exists(folder, file) })
}

func exists(folder, file string) bool {
	_, err := os.Lstat(filepath.Join(folder, file))
	return err == nil
}

// open is read, with an error that names the command which would fetch the model again.
func open(folder, name, command string) (*Model, error) {
	m, err := read(folder, name)
	if err != nil {
		return nil, fmt.Errorf("the model in %s cannot be used: %w; '%s' fetches what is missing or damaged", folder, err, command)
	}
	return m, nil
}

// read loads the model in a folder. The name counts if the folder has no manifest.
func read(folder, name string) (*Model, error) {
	found, err := verify(os.DirFS(folder), name)
	if err != nil {
		return nil, err
	}
	m := &Model{Logger: slog.Default(), manifest: found, id: found.id(), prefix: prefixFor(found.Name)}
	if m.file, err = os.Open(filepath.Join(folder, weightsFile)); err != nil {
		return nil, err
	}
	if err := m.load(os.DirFS(folder)); err != nil {
		return nil, errors.Join(err, m.file.Close())
	}
	return m, nil
}

func (m *Model) load(files fs.FS) error {
	c, err := readConfig(files)
	if err != nil {
		return err
	}
	data, err := readFile(files, tokenizerFile)
	if err != nil {
		return err
	}
	if m.tokenizer, err = tokenizer.Parse(data); err != nil {
		return fmt.Errorf("%s: %w", tokenizerFile, err)
	}
	if m.tokenizer.Size() > int(c.Vocabulary) {
		return fmt.Errorf("%s has %d tokens, but %s has %d", tokenizerFile, m.tokenizer.Size(), configFile, c.Vocabulary)
	}
	if m.asOpened, err = m.file.Stat(); err != nil {
		return err
	}
	w, err := readWeights(m.file, m.asOpened.Size())
	if err == nil {
		m.encoder, err = newEncoder(c, w)
	}
	if err == nil {
		_, err = m.embed("")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", weightsFile, err)
	}
	return nil
}

// Name is the name under which the model was fetched, or else that of its folder.
func (m *Model) Name() string { return m.manifest.Name }

// Folder is where the model's files are.
func (m *Model) Folder() string { return filepath.Dir(m.file.Name()) }

// ID is the name and a hash of the model's files. Vectors can be compared only if they come from the same ID.
func (m *Model) ID() string { return m.id }

// Dimensions is the length of each vector.
func (m *Model) Dimensions() int { return m.encoder.Width }

// Embed returns the unit vector of a text, of which the first MaxTokens tokens count. It uses one core.
// It returns nil if the model's file has been overwritten since Open, or can no longer be read.
func (m *Model) Embed(text string) []float32 {
	vector, err := m.embed(text)
	if err != nil {
		if !m.failed.Swap(true) {
			m.Logger.Error("the model has failed; restart to load it again", "file", m.file.Name(), "error", err)
		}
		return nil
	}
	return vector
}

// HasFailed reports whether Embed has returned nil.
func (m *Model) HasFailed() bool { return m.failed.Load() }

func (m *Model) embed(text string) ([]float32, error) {
	vector, err := m.encoder.encode(m.tokens(text))
	if err != nil {
		return nil, err
	}
	now, err := m.file.Stat()
	if err == nil && (now.Size() != m.asOpened.Size() || !now.ModTime().Equal(m.asOpened.ModTime())) {
		err = errors.New("the file has changed")
	}
	return vector, err
}

func (m *Model) tokens(text string) []int32 {
	return m.tokenizer.Encode(m.prefix+text[:min(len(text), tokenizer.MaxBytes)], min(MaxTokens, m.encoder.Positions))
}
