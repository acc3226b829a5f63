package admin

// BeginEndlessMove has retained values seem to move until finish is called.
func (a *Admin) BeginEndlessMove() (finish func()) {
	a.editMu.Lock()
	defer a.editMu.Unlock()
	a.moveDone = make(chan struct{})
	return func() {
		a.editMu.Lock()
		defer a.editMu.Unlock()
		close(a.moveDone)
		a.moveDone = nil
	}
}
