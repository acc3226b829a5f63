package control

var reloadCommand = &Command{
	Name: "reload", run: (*Service).reload,
	Summary: "Read the config and the files that it names again, as SIGHUP does",
	Help:    "A mistake in them is refused with its cause, and all stays as it was.\nIn a cluster, every node reloads its own.",
	Example: "vtmq reload",
}

func (s *Service) reload(call) (Reply, error) {
	note, err := s.node.ReloadAll()
	return Reply{Note: note}, err
}
