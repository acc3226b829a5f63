// What every part of the console shares: the broker's latest status, and the two requests that
// main.js serves.

export const app = {
  status: null,
  revision: null,
  // redraw shows the present state at once.
  redraw() {},
  // refresh asks the broker again, and then redraws.
  async refresh() {},
};
