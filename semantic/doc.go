// Package semantic matches messages, phrases and topics by their words and, given a model, by their vectors.
//
// It does no I/O, reads no clock and takes no locks. Every answer depends only on what an
// Index, Phrases or Peers holds, never on the order in which it was put there. Their reading
// methods may run concurrently; Put, Add and Remove must run alone. An Analyzer, a Text and a
// Profile never change.
//
// An Analyzer turns JSON, English or Chinese into a Text, which answers three questions:
//
//   - Which one topic should a message go to? Index.Choose weighs the closest topics against
//     each other, and prefers none to a doubtful one.
//   - Which topics fit a phrase? Profile.Fit looks at one phrase and one topic alone, so its
//     answer never changes as other topics come and go. Index.Fitting (one phrase, many topics)
//     and Phrases.Fitting (one topic, many phrases) always agree with it.
//   - Which messages mean the same? Peers.Like is symmetric, and also compares each pair alone.
//     Text.Resembles is stricter, and is asked of two messages' outlines: see AppendOutline.
//
// An Encoder makes vectors with a model. The caller decides when that runs, and what is cached: Text.Embedded,
// Text.EmbeddedPhrase and Analyzer.EmbedTopic only ask a VectorSource. Where either side has none, the words serve.
//
// Texts and topics that are compared must come from the same Analyzer, and their vectors from the same Encoder.
package semantic
