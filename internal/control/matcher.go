package control

// A Matcher is what routing by meaning compares texts with.
type Matcher struct {
	// Model is the name of a model and a hash of its files, or empty if words alone are compared.
	Model string `json:"model,omitempty"`
	// Text says that in words, and how to get a model.
	Text string `json:"text"`
}
