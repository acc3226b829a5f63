// Goes between the patterns of rules and MQTT's names and filters.

const PARTS = /\{\{|\}\}|\{[^{}]*\}|\/?#$|[^]/g;

const isPlaceholder = (part) => part === '+' || /^\{[^{}]*\}$/.test(part);

// filterOf is the narrowest MQTT filter that covers a pattern.
export const filterOf = (pattern) => pattern.split('/').map((level) => (level.match(PARTS)?.some(isPlaceholder) ? '+' : level.replace(/([{}])\1/g, '$1'))).join('/');

// matcherOf tests names against a pattern.
export function matcherOf(pattern) {
  const source = pattern.replace(PARTS, (part) => {
    if (isPlaceholder(part)) return '[^/]*';
    if (part.endsWith('#')) return part === '#' ? '.*' : '(/.*)?';
    return part[0].replace(/[\\^$.*?()[\]{}|]/, '\\$&');
  });
  return new RegExp(`^${source}$`, 's');
}

// patternFor is the pattern that matches just what a name or an MQTT filter does, even if that holds braces.
export const patternFor = (filter) => filter.replace(/[{}]/g, '$&$&');
