// What a quota limits, and whom it is for.
import { bytes, count } from '../lib/format.js';
import { name } from '../lib/widgets.js';

export const LIMITS = [
  { field: 'connections', title: 'Connections', show: count, placeholder: '1000' },
  { field: 'rate', title: 'Messages a second', show: count, placeholder: '5000' },
  { field: 'bandwidth', title: 'Bytes a second', show: bytes, placeholder: '500KB' },
  { field: 'stored', title: 'Stored', show: bytes, placeholder: '1GB' },
  { field: 'retained', title: 'Retained values', show: count, placeholder: '50000' },
];

export const HOLDERS = [['tenant', 'Tenant'], ['user', 'User'], ['client', 'Client ID']];

export const holderOf = (quota) => HOLDERS.filter(([field]) => quota[field]).map(([field], i) => [i > 0 && ', ', `${field} `, name(quota[field])]);
