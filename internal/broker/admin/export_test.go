package admin

// MaxValuesAtStart is how many retained values a start waits for.
const MaxValuesAtStart = maxValuesAtStart

// BeginEndlessMove has retained values seem to move until finish is called.
func (a *Admin) BeginEndlessMove() (finish func()) {
	a.editMu.Lock()
	defer a.editMu.Unlock()
	a.moveDone = make(chan struct{})
	return func() {
		a.editMu.Lock()
		defer a.editMu.Unlock()
		_ = a.runMove(func() error { return nil })
	}
}
