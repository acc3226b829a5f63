package main

import (
	"bytes"
	"testing"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/semantic/ranker"
	"github.com/vtmq/vtmq/tools/eval"
)

func TestFittingIsRepeatableAndLearns(t *testing.T) {
	f := fitter{analyzer: semantic.NewAnalyzer(nil), accept: 0.7}
	model := f.fit(nil)
	first, err := source(model)
	if err != nil {
		t.Fatal(err)
	}
	if second, _ := source(f.fit(nil)); !bytes.Equal(first, second) {
		t.Error("two runs gave different models")
	}
	suite := eval.Suite{
		Topics: []semantic.Topic{{Name: "sea/tide"}, {Name: "sea/swell"}},
		Cases:  []eval.Case{{Message: "the tide is high", Topic: "sea/tide"}, {Message: "sea shanty"}},
	}
	var counts eval.CaseCounts
	f.test(&counts, model, suite.Topics, suite.Cases)
	if got := counts.Result(suite); got.Right != 100 {
		t.Errorf("got %+v", got)
	}
}

func TestShippedModelOnHeldOutSmallCatalogues(t *testing.T) {
	got := fitter{analyzer: semantic.NewAnalyzer(nil)}.testSmall(ranker.Fitted()).Suites[0]
	if got.Right < 85 || got.Misrouted > 5 {
		t.Errorf("got %+v", got)
	}
}
