package persistence

// progress turns the two passes over the file into one number, and ends the import if its context is done.
type progress struct {
	size    int64
	tell    func(done, total int64) // may be nil
	stopped func() error

	// work is all that comes after checking the file, in the units below.
	work, done int64
	told       int64
}

const (
	// checkingShare is about the part of the time that checking the file takes.
	checkingShare = 0.1
	// These say about how long it takes to queue a delivery, to read a retained value, and to save it.
	deliveryWork, readingWork, savingWork = 1, 2, 16
)

func (p *progress) checked(at int64) error { return p.reach(checkingShare * float64(at)) }

func (p *progress) expect(work int) { p.work += int64(work) }

func (p *progress) advance(work int) error {
	p.done += int64(work)
	return p.reach(float64(p.size) * (checkingShare + (1-checkingShare)*float64(p.done)/float64(p.work+1)))
}

// reach tells of each thousandth of the way.
func (p *progress) reach(done float64) error {
	if int64(done)-p.told <= p.size/1000 {
		return nil
	}
	if p.told = int64(done); p.tell != nil {
		p.tell(p.told, p.size)
	}
	return p.stopped()
}

func (p *progress) finish() {
	if p.tell != nil {
		p.tell(p.size, p.size)
	}
}
