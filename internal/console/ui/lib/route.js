// The address holds the page and its filters, so that any view can be linked to and reloaded.

export function currentRoute() {
  const [, page = '', query = ''] = location.hash.match(/^#\/([^?]*)\??(.*)$/) ?? [];
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(page, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#/${page}${query && '?'}${query}`;
}

// saveParams notes filters in the address, without a step in the browser's history.
export function saveParams(params) {
  history.replaceState(null, '', href(currentRoute().page, params));
}
