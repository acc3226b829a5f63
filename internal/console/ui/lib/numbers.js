// Finds the numbers in a payload.

const MOST_FIELDS = 50;
const MOST_DEPTH = 4;

// numbersIn has them by their path as jq writes it, such as .temp. A payload that is one number has the path '.'.
export function numbersIn(payload) {
  const found = new Map();
  function visit(value, path, depth) {
    if (Number.isFinite(value) && found.size < MOST_FIELDS) found.set(path || '.', value);
    if (!value || typeof value !== 'object' || depth === MOST_DEPTH) return;
    for (const [key, member] of Object.entries(value)) {
      visit(member, Array.isArray(value) ? `${path || '.'}[${key}]` : `${path}.${/^\w+$/.test(key) ? key : JSON.stringify(key)}`, depth + 1);
    }
  }
  try {
    visit(JSON.parse(payload), '', 0);
  } catch {
    // Text that is not JSON has none.
  }
  return found;
}
