package semantic

import "strings"

// builtinSynonyms are everyday IoT words; each line is one meaning.
var builtinSynonyms = [][]string{
	{"temperature", "temp", "tmp", "tempc", "tempf", "celsius", "fahrenheit", "thermometer", "温度", "气温", "室温"},
	{"humidity", "hum", "humi", "rh", "relative humidity", "hygrometer", "湿度"},
	{"battery", "batt", "bat", "vbat", "电池", "电量"},
	{"illuminance", "lux", "lx", "luminosity", "照度", "光照"},
	{"pressure", "baro", "barometer", "hpa", "气压", "压力"},
	{"voltage", "volt", "电压"},
	{"current", "ampere", "amp", "电流"},
	{"power", "pwr", "watt", "功率"},
	{"energy", "kwh", "电能", "能耗"},
	{"frequency", "freq", "hz", "频率"},
	{"co2", "carbon dioxide", "二氧化碳"},
	{"pm2.5", "pm25"},
	{"acceleration", "accel", "acc", "加速度"},
	{"vibration", "vib", "振动", "震动"},
	{"speed", "velocity", "速度"},
	{"distance", "dist", "距离"},
	{"latitude", "lat", "纬度"},
	{"longitude", "lon", "lng", "经度"},
	{"location", "gps", "位置"},
	{"motion", "pir", "movement"},
	{"rssi", "signal strength", "信号强度"},
	{"smoke", "烟雾"},
	{"leak", "leakage", "漏水"},
	{"alarm", "alert", "报警", "告警", "警报"},
	{"error", "err", "fault", "错误", "故障"},
	{"count", "cnt", "counter", "计数"},
	{"button", "btn", "按钮"},
	{"configuration", "config", "cfg", "配置"},
	{"firmware", "fw", "固件"},
	{"memory", "mem", "内存"},
	{"light", "lamp", "灯", "灯光"},
	{"fridge", "refrigerator", "冰箱"},
	{"tv", "television", "电视", "电视机"},
	{"fan", "风扇"},
	{"curtain", "窗帘"},
	{"window", "窗户"},
	{"valve", "阀门"},
	{"pump", "水泵"},
	{"camera", "摄像头"},
	{"aircon", "air conditioner", "air conditioning", "空调"},
	{"brightness", "亮度"},
	{"external", "ext"},
	{"average", "avg", "平均"},
	{"garage", "车库"},
	{"bathroom", "浴室", "卫生间"},
	{"office", "办公室"},
	{"hallway", "corridor", "走廊"},
	{"kitchen", "厨房"},
	{"bedroom", "卧室"},
	{"living room", "livingroom", "lounge", "客厅"},
}

// stopWords hold a sentence together, or fit any message. They can tip the balance between two
// topics, but never make one fit.
var stopWords = wordSet(`
	a an the this that these those some any each every all both such another
	i me my mine we us our you your yours he him his she her it its they them their
	am is are was were be been being do does did have has had
	will would shall should can could may might must ll ve re don doesn didn isn aren
	and or but if so than then as because not there here
	of to in on at by for from with about into onto over off out
	please just very too also now much many
	sensor sensors device devices data value values reading readings unit units
	message messages msg payload topic topics
	的 了 着 吗 呢 吧 啊 呀 么 什 是 在 有 和 与 或 把 被 给 请 我 你 他 她 它 们 这 那 个 些 也 都 就 很`)

// cueWords are stop words that say what kind of thing is asked or answered. They rank topics as
// other words do, but never make one fit.
var cueWords = wordSet(`what which who whose when where why how yes no anything everything something`)

// bookkeepingWords end the JSON keys of identifiers and times.
var bookkeepingWords = wordSet(`id uid uuid guid eui mac serial sn token seq ts time timestamp date datetime at`)

// housekeepingWords ride along in messages about anything, so they name a topic last.
var housekeepingWords = wordSet(`battery batt bat rssi snr linkquality uptime version type name status state`)

// modifiers describe a thing without saying what it is, so they never choose a topic alone.
const modifiers = `new old good bad high low big small long short full empty free late early first last next`

var modifierKeys = keySet(modifiers)

// genericKeys are words that turn up in any subject. They count as others do, but are no clue.
var genericKeys = keySet(modifiers + `
	open close start stop run change update set get make give take go come see find lose send call
	add use check test fail available daily weekly hourly nightly today time day hour week
	status state event result report record request level rate count number total code key type name
	info information list item detail problem service system machine application activity usage
	output control monitor warning room
	状态 数据 信息 消息 记录 通知 提醒 情况 结果 事件 系统 设备 控制 检测 监测 统计 运行 管理
	申请 更新 时间 今天 正常 进度`)

func keySet(words string) map[key]bool {
	set := make(map[key]bool)
	for word := range strings.FieldsSeq(words) {
		tokens := split(nil, word)
		whole := tokens[0].key()
		for _, next := range tokens[1:] {
			whole = whole.then(next.key())
		}
		set[whole] = true
	}
	return set
}

func wordSet(words string) map[string]bool {
	set := make(map[string]bool)
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
