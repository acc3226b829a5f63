package semantic

// An Embedder is a sentence-embedding model. It is safe for concurrent use.
type Embedder interface {
	// Embed returns a vector of unit length, which the caller may keep. Texts that mean the same have close vectors.
	// It returns nil if the model has failed.
	Embed(text string) []float32
	// ID differs between any two models whose vectors cannot be compared.
	ID() string
}
