package storage

// AutoMinFree as Options.MinFree is a quarter of the disk, between 48 and 256 MiB.
const AutoMinFree = -1
