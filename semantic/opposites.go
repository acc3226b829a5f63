package semantic

import "strings"

// opposites are words that a model puts close together, since they are used in the same way. Each line has the
// words for one side, a slash, and those for the other.
var opposites = readOpposites(`
	on open 开 / off close shut 关
	start / stop
	lock / unlock
	up increase / down decrease
	high max maximum 高 / low min minimum 低
	heat hot 热 / cool cold 冷
	bright brighten 亮 / dim dark 暗
	front 前 / back rear 后
	left 左 / right 右
	north 北 / south 南
	east 东 / west 西
	inside indoor 内 / outside outdoor 外
	upstairs / downstairs
	inlet input inbound / outlet output outbound
	arrive arrival / depart departure
	buy 买 / sell 卖`)

func readOpposites(text string) (all [][2][]key) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		var sides [2][]key
		for i, side := range strings.Split(line, "/") {
			for _, t := range split(nil, side) {
				sides[i] = append(sides[i], t.key())
			}
		}
		all = append(all, sides)
	}
	return all
}

// opposite returns where b has the opposite of a word of a text. It leaves out opposites of which either has both sides.
func (b *bag) opposite(text *bag) (in places) {
	for _, sides := range opposites {
		first, second := text.placesOf(sides[0]) != 0, text.placesOf(sides[1]) != 0
		if first == second {
			continue
		}
		own, other := sides[0], sides[1]
		if second {
			own, other = other, own
		}
		if b.placesOf(own) == 0 {
			in |= b.placesOf(other)
		}
	}
	return in
}

// Opposes reports whether a text has the opposite of a word of another, as "turn it off" has of "lights/on".
func (t Text) Opposes(other Text) bool { return t.opposite(&other.bag) != 0 }

func (b *bag) placesOf(words []key) (in places) {
	for _, word := range words {
		if i := b.find(word); i >= 0 {
			in |= b.terms[i].places
		}
	}
	return in
}
