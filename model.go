package vtmq

import (
	"fmt"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/semantic/embedding"
)

// loadModel loads the model for routing by meaning, if there is one. A node keeps it until it stops.
func (n *node) loadModel(s *settings) error {
	model, err := embedding.Open(s.Semantic.Model)
	if err != nil {
		return s.Redact(fmt.Errorf("semantic.model: %w; to start without a model, set semantic.model to off", err))
	}
	if model != nil {
		model.Logger, n.model = n.log, model
	}
	return nil
}

func (n *node) embedder() semantic.Embedder {
	if n.model == nil {
		return nil
	}
	return n.model
}

// Matcher implements control.Node.
func (n *node) Matcher() control.Matcher {
	if n.model != nil && n.model.HasFailed() {
		return control.Matcher{Text: "words alone, because the file of the model " + n.model.Name() + " has changed or cannot be read; restart the broker"}
	}
	if n.model != nil {
		return control.Matcher{Model: n.model.ID(), Text: "words and the model " + n.model.ID()}
	}
	if n.settings.Load().Semantic.Model == NoModel {
		return control.Matcher{Text: "words alone, because semantic.model is off"}
	}
	return control.Matcher{Text: "words alone; for better matches, run 'vtmq model get' where the broker runs, and restart it"}
}
