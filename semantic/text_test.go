package semantic

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var plain = NewAnalyzer(nil)

func message(payload string) Text { return plain.Text("", []byte(payload)) }

func phrase(words string) Text { return plain.Text(words, nil) }

func TestKeywords(t *testing.T) {
	for _, test := range []struct{ name, words, payload, want string }{
		{name: "empty"},
		{name: "number", payload: "-21.5e3"},
		{name: "numbers", words: "42", payload: "[1, 2.5, true, null]"},
		{name: "binary", payload: "temp\x01\x02"},
		{name: "not UTF-8", payload: "temp\xff"},
		{name: "stop words", payload: "what is it to the"},
		{name: "Chinese stop words", payload: "我的"},
		{name: "bookkeeping only", payload: `{"id":"pump","ts":"2024-05-01T10:00:00Z","value":3}`},
		{name: "words with binary", words: "door/lock", payload: "\x00\x01", want: "door-lock"},
		{name: "terminated string", payload: "door open\x00", want: "door-open"},
		{name: "words first", words: "barn", payload: `{"temp":1}`, want: "barn-temp"},
		{name: "camel and snake case", payload: `{"CPULoad":1,"fan_speed":2}`, want: "cpu-load-fan-speed"},
		{name: "nested keys and values", payload: `{"pump":{"mode":["eco"]}}`, want: "pump-mode-eco"},
		{name: "escapes", payload: `{"\u6e29\u5ea6":1,"a\"b":"rain"}`, want: "温度-rain"},
		{name: "cut short", payload: `{"wind":{"gust`, want: "wind-gust"},
		{name: "log line", payload: `[warn] disk full`, want: "warn-disk-full"},
		{name: "housekeeping last", payload: `{"battery":1,"rssi":2,"rain":3}`, want: "rain-battery-rssi"},
		{name: "labels stay, readings go", words: "room/12", payload: "co2 is 415", want: "room12-co2"},
		{name: "wildcards", words: "a+/#/$rain", want: "rain"},
		{name: "Chinese", payload: "客厅的温度是25", want: "客厅-温度"},
		{name: "full width", payload: "ＲＡＩＮ", want: "rain"},
	} {
		t.Run(test.name, func(t *testing.T) {
			text := plain.Text(test.words, []byte(test.payload))
			if got := strings.Join(text.Keywords(), "-"); got != test.want || text.Usable() != (test.want != "") {
				t.Errorf("keywords %q, usable %v; want %q", got, text.Usable(), test.want)
			}
		})
	}
}

func TestSampleLeavesOutWhatVaries(t *testing.T) {
	const form = `{"deviceId":%q,"seen":%q,"peer":%q,"soilMoisture":%s,"ok":%s,"note":"dry for %s days","log":{%q:1}}`
	first := message(fmt.Sprintf(form, "oak", "2024-05-01T10:00:00Z", "AA:BB:CC:01:02:03", "1", "true", "3", "1714557600"))
	second := message(fmt.Sprintf(form, "elm", "2025-11-30T23:59:01.5+01:00", "123e4567-e89b-12d3-a456-426614174abc", "-2.5e-3", "false", "12", "1714557999"))
	const want = "device, seen, peer, soil moisture, ok, note, dry for days, log"
	if first.Sample() != want || second.Sample() != want {
		t.Errorf("samples %q and %q, want %q", first.Sample(), second.Sample(), want)
	}
}

func TestOnlyTheStartOfAPayloadIsRead(t *testing.T) {
	text := message(`{"rain":[` + strings.Repeat("1,", 8<<20) + `1],"wind":1}`)
	if got := text.Keywords(); !slices.Equal(got, []string{"rain"}) {
		t.Errorf("keywords %q", got)
	}
}

func TestCheckSynonyms(t *testing.T) {
	for want, groups := range map[string][][]string{
		"":              {{"boiler", "hot water tank", "锅炉"}},
		"at least two":  {{"boiler"}},
		"holds no word": {{"a", "b"}, {"boiler", "42"}},
		"longer than 8": {{"boiler", strings.Repeat("very ", 9)}},
	} {
		if err := CheckSynonyms(groups); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", groups, err, want)
		}
		NewAnalyzer(groups)
	}
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{
		`{"tempC":21.5,"a":{"b":["x\u00e9\\"]}}`, "客厅的温度 25", "\xff\x00", `"\`, "İstanbul ǅ ﷺ", "pm2.5 co2 living room",
		strings.Repeat("长", 900), strings.Repeat("ab ", 900), `{"Kid":1,"İD":2}`, "\xf0Ŀ", "adc1 adc2", "decade 12",
	} {
		f.Add("", []byte(seed))
		f.Add(seed, []byte(nil))
	}
	f.Fuzz(func(t *testing.T, words string, payload []byte) {
		text := plain.Text(words, payload)
		level, sample := strings.Join(text.Keywords(), "-"), text.Sample()
		if len(level) > MaxKeywordBytes || !utf8.ValidString(level) || strings.ContainsAny(level, "/+#$ \x00") {
			t.Fatalf("unsafe level %q", level)
		}
		if len(sample) > MaxSampleBytes || !utf8.ValidString(sample) {
			t.Fatalf("bad sample %q", sample)
		}
		if text.Usable() != (level != "") || text.Usable() != (sample != "") {
			t.Fatalf("usable %v, with keywords %q and sample %q", text.Usable(), level, sample)
		}
		index := NewIndex(plain)
		index.Put(Topic{Name: words, Description: string(payload), Examples: []string{string(payload)}})
		index.Choose(text, nil, 1)
		index.Remove(words)
		if text.Usable() {
			own := Topic{Name: AutoPrefix + level, Examples: []string{sample}}
			index.Put(own)
			if got := index.Choose(text, nil, 0).Topic; got != own.Name || plain.Fit(text, own) == 0 {
				t.Fatalf("chose %q, and %q fits by %v", got, own.Name, plain.Fit(text, own))
			}
		}
	})
}
