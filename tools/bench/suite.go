package bench

import (
	"context"
	"fmt"
	"slices"
)

// RunSuite runs each shape the given number of times against one broker. A run
// that fails is recorded and the rest go on; an error means that the broker
// could not be reached at all, or that ctx ended.
func RunSuite(ctx context.Context, shapes []Shape, runs int, options Options) (Report, error) {
	if err := probe(ctx, options); err != nil {
		return Report{}, err
	}
	report := Report{Server: options.Server.String(), Seconds: options.Duration.Seconds(), Series: make([]Series, len(shapes))}
	for turn, i := range memoryFirst(shapes) {
		shape, series := shapes[i], &report.Series[i]
		if series.Shape = shape.Name; shape.Baseline != nil {
			series.Baseline = &Series{Shape: shape.Baseline.Name}
		}
		for n := range runs {
			// A broker may keep the memory that earlier load made it take, which would hide the growth.
			shape.MeasuresMemory = shape.MeasuresMemory && turn == 0 && n == 0
			once := func(shape Shape, into *Series) {
				options.Progress.Begin(fmt.Sprintf("%s %d/%d", shape.Name, n+1, runs))
				result, err := Run(ctx, shape, options)
				options.Progress.End(result, err)
				into.Add(result, err)
			}
			if once(shape, series); shape.Baseline != nil && ctx.Err() == nil {
				once(*shape.Baseline, series.Baseline)
			}
			if ctx.Err() != nil {
				return Report{}, context.Cause(ctx)
			}
		}
	}
	return report, nil
}

// probe finds a wrong address, login or process ID once rather than in every run.
func probe(ctx context.Context, options Options) error {
	if _, err := readUsage(options.PID); err != nil {
		return err
	}
	return connectAndLeave(ctx, options.Server, newLoad(Shape{}, options).cleanSession("probe", 0))
}

// memoryFirst returns the order in which to run the shapes, which begins with the first that measures memory.
func memoryFirst(shapes []Shape) []int {
	first := max(slices.IndexFunc(shapes, func(s Shape) bool { return s.MeasuresMemory }), 0)
	order := []int{first}
	for i := range shapes {
		if i != first {
			order = append(order, i)
		}
	}
	return order
}
