package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const (
	maxListingBytes = 16 << 20
	// MaxFileBytes is three times the size of BERT-large.
	MaxFileBytes int64 = 4 << 30
	// maxAttempts is how often one download may be broken off.
	maxAttempts = 5
)

// A Revision is the files of a model at one commit.
type Revision struct {
	Commit string

	name   string
	files  map[string]file
	client *client
}

// A file has a SHA-256 if it is large, and otherwise the SHA-1 that Git gave it.
type file struct {
	Name   string `json:"path"`
	Size   int64  `json:"size"`
	BlobID string `json:"oid"`
	LFS    struct {
		SHA256 string `json:"oid"`
	} `json:"lfs"`
}

// Latest asks the hub for a model's main branch, which must have the files that are needed.
func Latest(ctx context.Context, name string, needed []string) (*Revision, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	c, err := newClient()
	if err != nil {
		return nil, err
	}
	var head struct{ SHA string }
	api := c.endpoint.JoinPath("api/models", name)
	if err := getJSON(ctx, c, api.JoinPath("revision/main").String(), &head); err != nil {
		return nil, err
	}
	if !commitPattern.MatchString(head.SHA) {
		return nil, fmt.Errorf("%s does not name the commit of its main branch", c.endpoint.Host)
	}
	var tree []file
	if err := getJSON(ctx, c, api.JoinPath("tree", head.SHA).String()+"?recursive=true", &tree); err != nil {
		return nil, err
	}
	r := &Revision{Commit: head.SHA, name: name, files: map[string]file{}, client: c}
	for _, f := range tree {
		r.files[f.Name] = f
	}
	for _, name := range needed {
		switch f, ok := r.files[name]; {
		case !ok:
			return nil, fmt.Errorf("it has no %s", name)
		case f.Size <= 0 || f.BlobID == "" && f.LFS.SHA256 == "":
			return nil, fmt.Errorf("%s gives no size and checksum for %s", c.endpoint.Host, name)
		case f.Size > MaxFileBytes:
			return nil, fmt.Errorf("%s is larger than %d GiB", name, MaxFileBytes>>30)
		}
	}
	return r, nil
}

func getJSON[T any](ctx context.Context, c *client, address string, into *T) error {
	return c.get(ctx, address, 0, func(body io.Reader, _ int64) error {
		if err := json.NewDecoder(io.LimitReader(body, maxListingBytes)).Decode(into); err != nil {
			return fmt.Errorf("%s does not answer as Hugging Face does: %w", c.endpoint.Host, err)
		}
		return nil
	})
}

// IsIn reports whether a folder has one of the files, with the right checksum.
func (r *Revision) IsIn(folder, name string) bool {
	in, err := os.Open(filepath.Join(folder, name))
	if err != nil {
		return false
	}
	defer in.Close()
	f := r.files[name]
	want, sum := f.LFS.SHA256, sha256.New()
	if want == "" {
		want, sum = f.BlobID, sha1.New()
		fmt.Fprintf(sum, "blob %d\x00", f.Size)
	}
	_, err = io.Copy(sum, in)
	return err == nil && hex.EncodeToString(sum.Sum(nil)) == want
}

// Progress is told how much of a file has arrived.
type Progress func(file string, done, size int64)

// Download puts one of the files into a folder, and checks it. It goes on from the part that is there already.
func (r *Revision) Download(ctx context.Context, folder, name string, progress Progress) error {
	path := filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		from, to, err := r.complete(ctx, path, r.files[name], progress)
		mayHelp := to > from
		if err == nil {
			if r.IsIn(folder, name) {
				return nil
			}
			// A part that was there before may be of another commit.
			mayHelp, err = from > 0, errors.Join(errors.New("it does not have the checksum that the hub gives for it"), os.Remove(path))
		}
		if !mayHelp || attempt == maxAttempts || ctx.Err() != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
}

// complete writes what path lacks of a file, and returns from which offset to which it got.
func (r *Revision) complete(ctx context.Context, path string, f file, progress Progress) (from, to int64, err error) {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, out.Sync(), out.Close()) }()
	if from, err = out.Seek(0, io.SeekEnd); err != nil || from >= f.Size {
		return from, from, err
	}
	address := r.client.endpoint.JoinPath(r.name, "resolve", r.Commit, f.Name).String()
	err = r.client.get(ctx, address, from, func(body io.Reader, offset int64) error {
		from, to = offset, offset
		report := counter(func(n int) {
			to += int64(n)
			progress(f.Name, to, f.Size)
		})
		if _, err := io.CopyN(io.MultiWriter(io.NewOffsetWriter(out, offset), report), body, f.Size-offset); err != nil {
			return fmt.Errorf("stopped after %d of %d bytes: %w; the next try goes on from there", to, f.Size, err)
		}
		return nil
	})
	return from, to, err
}
