// A migration from start to end. The address has the form, and later the ID of its forward.
import { href } from '../lib/route.js';
import { linkButton, pageHead } from '../lib/widgets.js';
import { startScreen } from '../migrate/start.js';
import { underWayScreen } from '../migrate/underway.js';

export function migratePage(params) {
  const screen = params.id ? underWayScreen(params) : startScreen(params);
  return {
    load: screen.load,
    view: () => [
      pageHead('Migrate', 'Rename topics and change their payloads under running devices.', params.id && linkButton('All migrations', href('migrate'))),
      screen.view(),
    ],
  };
}
