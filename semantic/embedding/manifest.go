package embedding

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
)

// manifestFile is written by Get beside the model's own files.
const manifestFile = "vtmq-model.json"

// A manifest has the name under which a model was fetched, and the SHA-256 of each of its files.
type manifest struct {
	Name   string            `json:"name"`
	SHA256 map[string]string `json:"sha256"`
}

var (
	configFiles = []string{configFile, modulesFile, poolingFile}
	largeFiles  = []string{tokenizerFile, weightsFile}
	allFiles    = slices.Concat(configFiles, largeFiles)
)

// verify computes the manifest of a folder. It fails if a file differs from the manifest that is stored there,
// or from the checksum after which Hugging Face's own clients name the large file that it links to.
func verify(folder fs.FS, name string) (manifest, error) {
	stored := manifest{Name: name}
	if err := readJSON(folder, manifestFile, &stored); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return stored, err
	}
	found := manifest{Name: stored.Name, SHA256: map[string]string{}}
	for _, file := range allFiles {
		sum, err := sumOf(folder, file)
		if err != nil {
			return found, err
		}
		want := stored.SHA256[file]
		if target, _ := fs.ReadLink(folder, file); want == "" {
			want = blobName.FindString(filepath.Base(target))
		}
		if want != "" && want != sum {
			return found, fmt.Errorf("%s is damaged: its SHA-256 is %s, and was %s when it was fetched", file, sum, want)
		}
		found.SHA256[file] = sum
	}
	return found, nil
}

var blobName = regexp.MustCompile(`^[0-9a-f]{64}$`)

func sumOf(folder fs.FS, name string) (string, error) {
	file, err := folder.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s is missing", name)
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// id is the model's name, and a hash of all its files.
func (m manifest) id() string {
	sum := sha256.New()
	for _, file := range allFiles {
		sum.Write([]byte(m.SHA256[file]))
	}
	return fmt.Sprintf("%s@%.6x", m.Name, sum.Sum(nil))
}
