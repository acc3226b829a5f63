package embeddingtest

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing/fstest"
)

// Hub answers as Hugging Face does, for one model at one commit.
func Hub(name string, files fstest.MapFS) http.Handler {
	var tree []string
	for path, file := range files {
		entry := fmt.Sprintf(`"path":%q,"size":%d,"oid":"%x"`, path, len(file.Data), sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(file.Data), file.Data)))
		if path == "model.safetensors" {
			entry += fmt.Sprintf(`,"lfs":{"oid":"%x"}`, sha256.Sum256(file.Data))
		}
		tree = append(tree, "{"+entry+"}")
	}
	slices.Sort(tree)
	listing := "[" + strings.Join(tree, ",") + "]"
	commit, mux := fmt.Sprintf("%x", sha1.Sum([]byte(listing))), http.NewServeMux()
	mux.HandleFunc("/api/models/"+name+"/revision/main", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"sha":%q}`, commit) })
	mux.HandleFunc("/api/models/"+name+"/tree/"+commit, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, listing) })
	mux.Handle("/"+name+"/resolve/"+commit+"/", http.StripPrefix("/"+name+"/resolve/"+commit, http.FileServerFS(files)))
	return mux
}
