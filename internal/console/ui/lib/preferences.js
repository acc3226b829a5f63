// Choices that this browser remembers. If it has no storage, they last until the page is left.

const chosen = new Map();

export function preference(name) {
  try {
    return chosen.get(name) ?? localStorage.getItem(`vtmq.${name}`);
  } catch {
    return null;
  }
}

export function prefer(name, value) {
  chosen.set(name, value);
  try {
    localStorage.setItem(`vtmq.${name}`, value);
  } catch {
    // chosen has it.
  }
}
