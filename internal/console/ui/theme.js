// Applies the chosen theme. It is a blocking script, so that the wrong one is never painted.
try {
  document.documentElement.dataset.theme = localStorage.getItem('vtmq.theme') ?? '';
} catch {
  // Without storage the system's theme stands.
}
