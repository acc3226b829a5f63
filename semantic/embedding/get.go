package embedding

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/vtmq/vtmq/semantic/embedding/hub"
)

// partialFolder holds a model's new files until all have arrived, so that the old ones work until then.
const partialFolder = ".partial"

// Get fetches a model from Hugging Face into a folder, or into the cache if folder is empty, and loads it. The empty
// name is DefaultModel. Files that are there and whole are kept, and a download that was broken off goes on.
func Get(ctx context.Context, name, folder string, progress hub.Progress) (m *Model, err error) {
	name = fullName(name)
	if err := hub.CheckName(name); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("get %s: %w", name, err)
		}
	}()
	var cached hub.Cached
	if folder == "" {
		cached, err = hub.Cache(name)
	} else {
		err = checkFolderIsFor(folder, name)
	}
	if err != nil {
		return nil, err
	}
	revision, err := hub.Latest(ctx, name, allFiles)
	if err != nil {
		return nil, err
	}
	if cached != "" {
		folder = cached.Snapshot(revision.Commit)
	}
	fetched, err := download(ctx, revision, folder, progress)
	if err != nil {
		return nil, err
	}
	if m, err = install(folder, name, fetched); err != nil || cached == "" {
		return m, err
	}
	return m, cached.SetCurrent(revision.Commit)
}

// checkFolderIsFor keeps Get from replacing another model, or a config.json that is no model's.
func checkFolderIsFor(folder, name string) error {
	var stored manifest
	// A manifest that cannot be read still shows that the files were fetched, and they cannot be used as they are.
	if err := readJSON(os.DirFS(folder), manifestFile, &stored); err == nil && stored.Name == name || err != nil && exists(folder, manifestFile) {
		return nil
	}
	for _, file := range allFiles {
		if exists(folder, file) {
			return fmt.Errorf("%s has a %s that was not fetched as this model; name an empty folder", folder, file)
		}
	}
	return nil
}

// download fills the partial folder, and returns the files that it put there. The small ones come first,
// so that a model which cannot be run is refused before its weights are fetched.
func download(ctx context.Context, revision *hub.Revision, folder string, progress hub.Progress) ([]string, error) {
	partial := filepath.Join(folder, partialFolder)
	for _, file := range configFiles {
		if err := revision.Download(ctx, partial, file, func(string, int64, int64) {}); err != nil {
			return nil, err
		}
	}
	if _, err := readConfig(os.DirFS(partial)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(partial))
	}
	lacking := slices.DeleteFunc(slices.Clone(largeFiles), func(file string) bool { return revision.IsIn(folder, file) })
	for _, file := range lacking {
		if err := revision.Download(ctx, partial, file, progress); err != nil {
			return nil, err
		}
	}
	return slices.Concat(configFiles, lacking), nil
}

// install moves the fetched files into place, loads the model, and records its checksums.
func install(folder, name string, fetched []string) (*Model, error) {
	partial := filepath.Join(folder, partialFolder)
	if err := (manifest{Name: name}).write(folder); err != nil {
		return nil, err
	}
	for _, file := range fetched {
		to := filepath.Join(folder, file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.Rename(filepath.Join(partial, file), to)); err != nil {
			return nil, err
		}
	}
	if err := os.RemoveAll(partial); err != nil {
		return nil, err
	}
	m, err := read(folder, name)
	if err != nil {
		return nil, err
	}
	return m, m.manifest.write(folder)
}

func (m manifest) write(folder string) error {
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	written := filepath.Join(folder, manifestFile+partialFolder)
	if err := os.WriteFile(written, append(data, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(written, filepath.Join(folder, manifestFile))
}
