package storage

import "errors"

// ErrDamaged is in every error that comes of a changed, cut or missing file of the store:
// from Open, Load and Peek, and as the fault of a running store.
var ErrDamaged = errors.New("the data is damaged")
