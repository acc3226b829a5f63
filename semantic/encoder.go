package semantic

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// probes are what an Encoder measures its model on. Each has two English passages that mean much the same,
// and the first of them in Chinese.
var probes = [][3]string{
	{"the train leaves in ten minutes", "railway departures", "火车十分钟后出发"},
	{"my tooth hurts", "dentist", "我牙疼"},
	{"how much does this jacket cost", "clothing prices", "这件外套多少钱"},
	{"the motor is making a grinding noise", "engine fault", "电机发出摩擦声"},
	{"she scored twice in the final", "football results", "她在决赛中进了两个球"},
	{"boil the noodles and add salt", "cooking recipe", "把面条煮熟再加盐"},
	{"snow is expected in the mountains", "winter weather", "山区预计有雪"},
	{"voltage, current, power", "electricity meter", "电压, 电流, 功率"},
	{"i forgot my password", "account login", "我忘了密码"},
	{"switch off the lamp in the hall", "corridor lighting", "关掉走廊的灯"},
	{"the apples are ready to pick", "fruit harvest", "苹果可以摘了"},
	{"we signed the contract yesterday", "legal agreements", "我们昨天签了合同"},
	{"the puppy chewed my shoe", "dogs", "小狗咬了我的鞋"},
	{"play something by mozart", "classical music", "放一首莫扎特的曲子"},
	{"latitude, longitude, heading", "vehicle position", "纬度, 经度, 航向"},
	{"homework is due on monday", "school assignments", "作业周一要交"},
}

// fittedSimilarity is the contrast of the English pairs of probes, in the model that the ranker is fitted with.
const fittedSimilarity = 0.54

// An Encoder makes Vectors with a model. Models differ in how similar they find unrelated passages, and related
// ones, so it measures both on its first use, and moves and scales every vector to make up for that. The same
// ranker and thresholds then serve for any model. It is safe for concurrent use.
type Encoder struct {
	model   Embedder
	measure func() calibration
}

type calibration struct {
	centre       []float32
	length       float32 // 0 if the model is of no use
	multilingual bool
}

// NewEncoder does not run the model yet.
func NewEncoder(model Embedder) *Encoder {
	return &Encoder{model, sync.OnceValue(func() calibration { return calibrate(model) })}
}

// ID differs between any two encoders whose vectors cannot be compared.
func (e *Encoder) ID() string {
	return fmt.Sprintf("%s %x", e.model.ID(), uint32(keyOf(fmt.Sprint(probes, fittedSimilarity))))
}

// Encode runs the model. It returns nil for a passage that the model cannot read: to one that knows only
// English, all passages in another script look alike.
func (e *Encoder) Encode(passage string) *Vector {
	c := e.measure()
	if c.length == 0 || !c.multilingual && !isLatin(passage) {
		return nil
	}
	if embedding := e.model.Embed(passage); len(embedding) == len(c.centre) {
		return c.vector(embedding)
	}
	return nil
}

func isLatin(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsLetter(r) && !unicode.Is(unicode.Latin, r) })
}

func (c calibration) vector(embedding []float32) *Vector {
	centred := slices.Clone(embedding)
	for i := range centred {
		centred[i] -= c.centre[i]
	}
	return newVector(centred, c.length)
}

func calibrate(model Embedder) calibration {
	var sentences, paraphrases, translations [][]float32
	for _, probe := range probes {
		sentences = append(sentences, model.Embed(probe[0]))
		paraphrases = append(paraphrases, model.Embed(probe[1]))
		translations = append(translations, model.Embed(probe[2]))
	}
	english := slices.Concat(sentences, paraphrases)
	if slices.ContainsFunc(slices.Concat(english, translations), func(embedding []float32) bool { return embedding == nil }) {
		return calibration{}
	}
	c := calibration{centre: make([]float32, len(english[0])), length: 1}
	for _, embedding := range english {
		for i, value := range embedding {
			c.centre[i] += value / float32(len(english))
		}
	}
	// contrast is how much more similar each sentence is to its own counterpart than to the next one's.
	contrast := func(counterparts [][]float32) (mean float32) {
		for i, sentence := range sentences {
			v := c.vector(sentence)
			mean += v.similarity(c.vector(counterparts[i])) - v.similarity(c.vector(counterparts[(i+1)%len(probes)]))
		}
		return mean / float32(len(probes))
	}
	related := contrast(paraphrases)
	c.multilingual = contrast(translations) > related
	if c.length = 0; related > fittedSimilarity/4 {
		c.length = sqrt(fittedSimilarity / related)
	}
	return c
}
