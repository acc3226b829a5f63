package storage

import "testing"

func TestAutoMinFree(t *testing.T) {
	s, err := Open(Options{Dir: t.TempDir(), MinFree: AutoMinFree})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if got := s.options.MinFree; got < 48<<20 || got > 256<<20 {
		t.Errorf("MinFree is %d", got)
	}
}
