// Fields for topics, patterns and IDs. Typing and pasting leave stray characters in those, and MQTT takes
// nearly any character as part of a name. So they are left out unless the user asks for them, and the field says so.
import { h } from './dom.js';
import { checkField, lines, linesField, textField } from './fields.js';
import { chips, name as nameView } from './widgets.js';

// The joiners stay, since emoji and several scripts need them.
const UNSEEN = /(?!\p{Join_Control})[\p{Cc}\p{Cf}]/gu;

export const tidy = (text) => text.replace(UNSEEN, '').split('/').map((level) => level.trim()).join('/').replace(/^[\s,]+|[\s,]+$/g, '');

const exactly = (name) => `${name}_exactly`;

const typed = (text, many) => (many ? lines(text) : [text].filter(Boolean));

const tidied = (text, many) => (many ? text.split(/[\n,]/) : [text]).map(tidy).filter(Boolean);

const hasStrays = (text = '', many = false) => JSON.stringify(typed(text, many)) !== JSON.stringify(tidied(text, many));

// namesOf is what a field stands for. Only a field for many has more than one name.
export const namesOf = (values, name, many = true) => (values[exactly(name)] ? typed : tidied)(values[name] ?? '', many);

export const nameOf = (values, name) => namesOf(values, name, false)[0] ?? '';

// keepAsItIs is for a field that starts with a real name, however odd that is.
export function keepAsItIs(values, name, many = false) {
  values[exactly(name)] = hasStrays(values[name], many);
}

function remarks(values, name, many) {
  const names = namesOf(values, name, many);
  const strays = hasStrays(values[name], many);
  const inside = names.some((text) => /[\s,]/.test(text));
  if (!strays && !inside) return null;
  const said = strays && !values[exactly(name)] ? 'Without stray spaces, commas and line breaks, this is:' : 'Spaces and commas count as part of the name:';
  return h('div.strays', { role: 'status' },
    h('span', said), chips(names, (text) => nameView(text.replaceAll(' ', '␣'))),
    strays && checkField(values, exactly(name), { label: 'Use exactly what I typed' }));
}

export const nameField = (values, name, props) => h('div.named', textField(values, name, props), remarks(values, name, false));

export const namesField = (values, name, props) => h('div.named', linesField(values, name, props), remarks(values, name, true));
