package main

import (
	"bytes"
	"testing"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/tools/eval"
)

func TestFittingIsRepeatableAndLearns(t *testing.T) {
	f := fitter{matcher: eval.NewMatcher(nil, nil)}
	model := f.fit(nil)
	first, err := source("Words", model.Words)
	if err != nil {
		t.Fatal(err)
	}
	if second, _ := source("Words", f.fit(nil).Words); !bytes.Equal(first, second) {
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
	got := fitter{matcher: eval.NewMatcher(nil, nil)}.testSmall(semantic.FittedRankers()).Suites[0]
	if got.Right < 85 || got.Misrouted > 5 {
		t.Errorf("got %+v", got)
	}
}
