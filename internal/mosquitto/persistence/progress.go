package persistence

// progress turns the two passes over the file into one number, and ends the import if its context is done.
type progress struct {
	size    int64
	tell    func(done, total int64) // may be nil
	stopped func() error

	// records is how many retained values and deliveries there are to write.
	records, written int
	told             int64
}

// checkingShare is about the part of the time that checking the file takes.
const checkingShare = 0.1

func (p *progress) checked(at int64) error { return p.reach(checkingShare * float64(at)) }

func (p *progress) wrote(records int) error {
	p.written += records
	return p.reach(float64(p.size) * (checkingShare + (1-checkingShare)*float64(p.written)/float64(p.records+1)))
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
