package embedding

// Tokens lets tests compare the tokens of a text with the reference.
func (m *Model) Tokens(text string) []int32 { return m.tokens(text) }
