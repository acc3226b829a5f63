package integration

import (
	"strconv"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/semantic/embedding"
	"github.com/vtmq/vtmq/semantic/embedding/embeddingtest"
)

// A dozen topics, each with its English name, its Chinese name, and a sentence in either language. They are
// model-labelled, and no ranker is fitted on them.
var everydayTopics = [][4]string{
	{"alerts/leak", "警报/漏水", "the pipe is leaking", "水管漏了"},
	{"alerts/fire", "警报/火灾", "the kitchen is on fire", "发生火灾了"},
	{"security/burglary", "安防/入室盗窃", "a thief broke into the house", "有小偷闯进来了"},
	{"home/lights", "家/照明", "it is too dark in here", "把灯打开"},
	{"home/heating", "家/暖气", "it is freezing, make it warmer", "把暖气开大一点"},
	{"home/music", "家/音乐", "play some jazz", "放一首周杰伦的歌"},
	{"garden/plants", "花园/植物", "the roses are wilting", "玫瑰花快枯萎了"},
	{"pets/feeding", "宠物/喂食", "the cat is hungry", "该喂狗了"},
	{"mail/deliveries", "邮政/快递", "a parcel has arrived", "包裹送到了"},
	{"weather/forecast", "天气/预报", "what will the weather be tomorrow", "天气预报说明天有雨"},
	{"energy/electricity", "能源/用电", "our power consumption is high", "今天用了十二度电"},
	{"health/illness", "健康/生病", "I have a fever and a cough", "我发烧咳嗽了"},
}

// These are less direct, and the default model leaves some of them unrouted. At least half
// must arrive, and none may go to a wrong topic. The number is that of the right row.
var indirectSentences = map[string]int{
	"there is water all over the floor": 0, "水管破了，地上都是水": 0, "the curtains are burning": 1, "厨房着火了": 1, "屋里太冷了，弄暖和点": 4,
	"狗还没吃饭": 7, "will it rain tomorrow": 9, "明天会下雨吗": 9, "明天天气怎么样": 9, "we used 12 kilowatt hours today": 10,
}

func TestEverydaySentencesReachTopicsThatWereOpenedByName(t *testing.T) {
	t.Parallel()
	config := "semantic: {model: " + strconv.Quote(embeddingtest.Folder(t, embedding.DefaultModel)) + "}\n"
	for column, language := range []string{"English", "Chinese"} {
		t.Run(language+" names", func(t *testing.T) {
			b := h.Start(t, h.Options{Config: config})
			operator := newCatalogueClient(t, b, h.Login{ID: "operator"})
			for _, row := range everydayTopics {
				operator.setOpen(row[column], true)
			}
			// On a loaded machine, the vectors may take longer than a message waits for them.
			h.Eventually(t, "every topic has its vectors", func() bool { return len(operator.find("anything else, perhaps weather").Candidates) == 10 })
			reader, device := b.Connect(h.Login{ID: "reader"}).Subscribe(0, "#"), b.Connect(h.Login{ID: "device"})
			for _, row := range everydayTopics {
				for _, sentence := range row[2:] {
					device.Pub("$auto", sentence)
					h.Equal(t, "the topic of "+sentence, reader.Receive().Topic, row[column])
				}
			}
			arrived := 0
			for sentence, row := range indirectSentences {
				device.Pub("$auto", sentence)
				if got := reader.Receive().Topic; got == everydayTopics[row][column] {
					arrived++
				} else if !strings.HasPrefix(got, "auto/") {
					t.Errorf("%q went to %s", sentence, got)
				}
			}
			if 2*arrived < len(indirectSentences) {
				t.Errorf("only %d of %d indirect sentences arrived", arrived, len(indirectSentences))
			}
			for _, stray := range []string{"the invoice is overdue", "who won the election", "会议改到下午三点", "股票涨了"} {
				device.Pub("$auto", stray)
				if got := reader.Receive().Topic; !strings.HasPrefix(got, "auto/") {
					t.Errorf("%q went to %s", stray, got)
				}
			}
		})
	}
}
