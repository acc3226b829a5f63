// Labelled form controls, each of which edits one member of an object.
import { app } from './app.js';
import { h } from './dom.js';

const VERBATIM = { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' };

function editing(values, name, property = 'value') {
  return {
    name,
    [property]: values[name] ?? '',
    oninput(event) {
      values[name] = event.target[property];
      app.redraw();
    },
  };
}

const labelled = (label, control, hint) => h('label.field', { key: control.props.name }, h('span', label), control, hint && h('small', hint));

export const textField = (values, name, { label, hint, ...props }) =>
  labelled(label, h('input', { type: 'text', ...VERBATIM, ...editing(values, name), ...props }), hint);

export const linesField = (values, name, { label, hint, ...props }) =>
  labelled(label, h('textarea', { rows: 2, ...VERBATIM, ...editing(values, name), ...props }), hint);

// options are pairs of a value and its label.
export const select = (props, options) => h('select', props, options.map(([value, label]) => h('option', { key: value, value }, label)));

export const choiceField = (values, name, { label, hint, options, ...props }) =>
  labelled(label, select({ ...editing(values, name), ...props }, options), hint);

export const checkField = (values, name, { label, ...props }) =>
  h('label.check', h('input', { type: 'checkbox', ...editing(values, name, 'checked'), ...props }), h('span', label));

export const searchFilter = (query, name, label) =>
  h('input', {
    type: 'search', name, placeholder: label, 'aria-label': label, 'aria-keyshortcuts': '/', ...VERBATIM,
    value: query.params[name] ?? '', oninput: (event) => query.type(name, event.target.value),
  });

export const choiceFilter = (query, name, label, options) =>
  select({ name, 'aria-label': label, value: query.params[name] ?? '', oninput: (event) => query.filter({ [name]: event.target.value }) }, options);

export const form = (props, submit, ...content) =>
  h('form', {
    ...props,
    onsubmit(event) {
      event.preventDefault();
      submit();
    },
  }, content);

export const lines = (text = '') => text.split('\n').filter((line) => line !== '');
