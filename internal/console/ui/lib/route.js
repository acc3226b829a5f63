// The address holds the page and its view, so that any view can be linked to and reloaded.

let current = null;

// currentRoute gives the same params until the user goes elsewhere. The page may change them, and then saves them.
export function currentRoute() {
  if (current?.hash !== location.hash) {
    const [, page = '', query = ''] = location.hash.match(/^#\/([^?]*)\??(.*)$/) ?? [];
    current = { hash: location.hash, page, params: Object.fromEntries(new URLSearchParams(query)) };
  }
  return current;
}

// isInAddress is false for the params of a page that has been left, and for those of a dialog.
export const isInAddress = (params) => params === currentRoute().params;

export function href(page, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#/${page}${query && '?'}${query}`;
}

// saveParams notes a view in the address. Only with step does the browser's Back button return to the one before.
export function saveParams(params, { step = false } = {}) {
  const route = currentRoute();
  history[step ? 'pushState' : 'replaceState'](null, '', href(route.page, params));
  route.hash = location.hash;
}

export const listParam = (texts) => (texts.length > 0 ? JSON.stringify(texts) : '');

// listOf reads a listParam, which a user may have mistyped.
export function listOf(param) {
  try {
    return JSON.parse(param).filter((text) => typeof text === 'string');
  } catch {
    return [];
  }
}
