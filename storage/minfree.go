package storage

import "fmt"

// AutoMinFree as Options.MinFree is a quarter of the disk, between 48 and 256 MiB.
const AutoMinFree = -1

// resolveMinFree replaces AutoMinFree with a number of bytes. The folder must exist.
func (o *Options) resolveMinFree() error {
	if o.MinFree != AutoMinFree {
		return nil
	}
	_, size, err := diskSpace(o.Dir)
	if err != nil {
		return fmt.Errorf("measure the disk: %w", err)
	}
	o.MinFree = int64(min(max(size/4, 48<<20), 256<<20))
	return nil
}
