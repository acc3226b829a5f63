// Runs commands on the broker.
import { app } from './app.js';

const READ_TIMEOUT = 15_000;
const CHANGE_TIMEOUT = 120_000;

// A Refusal is the broker's answer to a request that it understood. Asking again would not help.
export class Refusal extends Error {}

export const ask = (command, fields = {}) => post(command, fields, READ_TIMEOUT);

export async function change(command, fields) {
  const reply = await post(command, fields, CHANGE_TIMEOUT);
  // A dialog that opens before the next poll must not take this change for somebody else's.
  if (reply.change === app.revision + 1) app.revision = reply.change;
  return reply;
}

// The pages know a tenant's client by one ID, as the log does. Every command takes that too.
function joinTenants(reply) {
  for (const item of [reply.clients, reply.drops, reply.rules, reply.rule].flat()) {
    if (!item?.tenant || item.kind === 'quota') continue;
    item.client = `$tenant/${item.tenant}/${item.client}`;
    delete item.tenant;
  }
  return reply;
}

async function post(command, fields, timeout) {
  let response, reply;
  try {
    // fetch refuses an address that holds a login, which the page's own may.
    response = await fetch(new URL(`api/${command}`, location.origin + location.pathname), {
      method: 'POST',
      headers: { 'Content-Type': 'application/json' },
      body: JSON.stringify(fields, (_, value) => (value === '' ? undefined : value)),
      signal: AbortSignal.timeout(timeout),
    });
    reply = await response.json();
  } catch {
    throw new Error('the broker does not answer');
  }
  for (const rule of reply.rules ?? []) rule.revision = reply.revision; // an edit starts from it
  if (reply.ok) return joinTenants(reply);
  throw [401, 403, 503].includes(response.status) ? new Error(reply.error) : new Refusal(reply.error);
}
