package main

import (
	"fmt"
	"strings"

	"github.com/vtmq/vtmq/internal/broker/preview"
)

// payloadWidth is how much of a payload a dry run or an explanation prints. --json has more.
const payloadWidth = 200

func printTrial(line func(label, text string), trial preview.Trial) {
	text := fmt.Sprintf("%s: %d messages, %d failed, %d filtered", trial.Text, trial.Tried, trial.Failed, trial.Filtered)
	if trial.Tried == 0 {
		text = trial.Text + ": no retained value or recent message to try it on"
	}
	if trial.Hidden > 0 {
		text += fmt.Sprintf("; %d on topics that you may not read are left out", trial.Hidden)
	}
	line("tried", text)
	for _, s := range trial.Samples {
		origin := map[bool]string{true: "retained", false: "recent"}[s.Retained]
		if s.Recorded {
			origin = "recorded"
		}
		if line("  "+origin, s.Topic+" "+formatPayload(s.Before, payloadWidth)); s.Outcome == preview.Passed {
			line("    passed", "the condition holds")
		}
		if s.Decoded != nil {
			line("    decoded", formatPayload(*s.Decoded, payloadWidth))
		}
		for _, result := range s.After {
			line("    becomes", strings.TrimPrefix(result.Topic+" "+formatPayload(result.PayloadView, payloadWidth), " "))
		}
		if more := s.AfterCount - len(s.After); more > 0 {
			line("    becomes", fmt.Sprintf("and %d more", more))
		}
		if s.Cause != "" {
			line("    "+string(s.Outcome), s.Cause)
		}
		if back := s.Back; back != nil && back.PayloadView != nil {
			line("    back", back.Text+": "+formatPayload(*back.PayloadView, payloadWidth))
		} else if back != nil {
			line("    back", back.Text)
		}
	}
	if more := trial.Tried - len(trial.Samples); more > 0 {
		line("  not listed", fmt.Sprint(more, " more"))
	}
}
