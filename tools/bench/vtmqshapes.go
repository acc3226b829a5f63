package bench

// VtmqShapes returns the shapes that need a vtmq broker, most of which compare it with itself. They run only when named.
func VtmqShapes() []Shape {
	split := func(whole Shape, name, description string) Shape {
		whole.Name, whole.Subscribers, whole.Pooled = name+"/whole", 1, true
		shape := whole
		shape.Name, shape.Description, shape.Subscribers, shape.Baseline = name, description, len(splitWeights), &whole
		return shape
	}
	pairs := Shapes()[0]
	renamed, mapped, churn := pairs, pairs, pairs
	renamed.Name, renamed.Description = "renamed", "pairs through a forward, among 10,000 rules, and with no rule"
	renamed.Forwards, renamed.Baseline = 10_000, &pairs
	mapped.Name, mapped.Description = "mapped", "pairs with three fields of JSON, through a forward with map"
	mapped.Forwards, mapped.Mapped = 1, true
	churn.Name, churn.Description = "churn", "pairs while 1,000 clients a second connect and subscribe, and without them"
	churn.Churn, churn.Baseline = 1000, &pairs
	recorded, replay, durable := Shapes()[2], pairs, Shapes()[3]
	recorded.Name, recorded.Description = "recorded", "fanin while it is recorded, and durable"
	recorded.Recorded, recorded.Baseline = true, &durable
	replay.Name, replay.Description = "replay", "1 client replays what pairs has recorded, and another only its last message"
	replay.Recorded, replay.Replayed = true, true
	return []Shape{
		renamed, mapped, churn, recorded, replay,
		{
			Name: "direct", Description: "latency between two services, directly and through the broker",
			Services: Directly, Baseline: &Shape{Name: "direct/relayed", Services: Relayed},
		},
		split(Shape{Publishers: 8, Batch: 100, Window: 800}, "split0", "8 publishers to a 40/40/20 split and to 1 subscriber, QoS 0"),
		split(Shape{Publishers: 50, QoS: 1, Batch: 8, Window: 16}, "split1", "50 publishers to a 40/40/20 split and to 1 subscriber, QoS 1"),
	}
}
