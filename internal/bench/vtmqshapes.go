package bench

// VtmqShapes returns the shapes that need a vtmq broker, and so run only when named.
func VtmqShapes() []Shape {
	split := func(whole Shape, name, description string) Shape {
		whole.Name, whole.Subscribers, whole.Pooled = name+"/whole", 1, true
		shape := whole
		shape.Name, shape.Description, shape.Subscribers, shape.Baseline = name, description, len(splitWeights), &whole
		return shape
	}
	return []Shape{
		{
			Name: "direct", Description: "latency between two services, directly and through the broker",
			Services: Directly, Baseline: &Shape{Name: "direct/relayed", Services: Relayed},
		},
		split(Shape{Publishers: 8, Batch: 100, Window: 800}, "split0", "8 publishers to a 40/40/20 split and to 1 subscriber, QoS 0"),
		split(Shape{Publishers: 50, QoS: 1, Batch: 8, Window: 16}, "split1", "50 publishers to a 40/40/20 split and to 1 subscriber, QoS 1"),
	}
}
