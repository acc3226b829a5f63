// The kinds of rule, and the fields of each. A field under "more" is folded away until it is used.
// One with no type holds a name, and is kept free of stray characters.

const when = { name: 'when', label: 'Only when', type: 'text', placeholder: 'payload.temp > 30', hint: 'Optional. A condition on payload, topic, client, user and more.' };
const map = { name: 'map', label: 'Map', type: 'program', placeholder: '{celsius: (.t / 10)}', hint: 'Optional. A jq program that reshapes the payload.' };
const unmap = { name: 'unmap', label: 'Unmap', type: 'program', placeholder: '{t: (.celsius * 10 | round)}' };
const decode = { name: 'decode', label: 'Decode', type: 'choice', options: () => [['', 'Nothing: the payload is JSON or text'], ['sparkplug', 'Sparkplug B']] };
const client = { name: 'client', label: 'Client ID', placeholder: 'sensor-*', hint: 'Exact, or with * for any text.', half: true };
const user = { name: 'user', label: 'User', hint: 'Give a client ID, a user or both.', half: true };
const topic = { name: 'topic', label: 'Topic', placeholder: 'alarms/#', hint: 'A filter for the actual topics.', half: true };
const about = { name: 'about', label: 'Or about', type: 'text', placeholder: 'kitchen temperature', hint: 'A phrase, in place of the topic.', half: true };
const targets = { name: 'to', label: 'To', required: true, type: 'lines' };
const localNames = { name: 'from', label: 'From', required: true, placeholder: 'plant/b/#', hint: 'A filter for the local names.' };
const remoteNames = { name: 'to', label: 'To', hint: 'The names on the remote. The default is the same.' };
const remote = {
  name: 'remote', label: 'Remote', required: true, type: 'choice', hint: 'An entry of remotes: in the config file.',
  options: (status) => [['', status?.remotes?.length ? 'Choose a remote' : 'The config has no remotes'], ...(status?.remotes ?? []).map((r) => [r, r])],
};
const pins = { type: 'lines', half: true, more: true };

// A field with "applies" is part of the form only while that holds for the form's values.
const toPostgres = ({ url = '' }) => /^\s*postgres(ql)?:/i.test(url);
const toKafka = ({ url = '' }) => /^\s*kafka:/i.test(url);
const toWebhook = (values) => !toPostgres(values) && !toKafka(values);

const settings = [
  { name: 'name', label: 'Name', hint: 'A new rule of this name replaces it.' },
  { name: 'parent', label: 'Parent', hint: 'The subscription that it narrows.' },
  { name: 'priority', label: 'Priority', type: 'number', hint: 'Higher is served first.' },
  { name: 'max_load', label: 'Max load', type: 'number', hint: 'Most unacknowledged deliveries.' },
].map((field) => ({ ...field, half: true, more: true }));

export const kinds = new Map(Object.entries({
  forward: {
    about: 'Renames a topic. The old and the new name become one topic, so no device has to change or reconnect.',
    fields: [
      { name: 'from', label: 'Old name', required: true, placeholder: 'factory/+/temp', hint: 'A topic, or a filter with + and #.' },
      { name: 'to', label: 'New name', required: true, placeholder: 'plant/+/temperature', hint: 'Each + and the # repeat what the old name matched.' },
      { ...map, half: true, hint: 'Optional. A jq program from the old payload to the new.' },
      { ...unmap, half: true, hint: 'The way back. With map alone, nothing on the new name reaches the old one.' },
      { ...pins, name: 'keep', label: 'Keep the old name for', hint: 'For filters that match both names: a client ID or user:NAME on each line, with * for any text.' },
      { ...pins, name: 'moved', label: 'Give the new name to', hint: 'Likewise. Other clients keep the old name if they hold such a filter now.' },
    ],
  },
  copy: {
    about: 'Sends a topic’s messages to other topics too.',
    fields: [
      { name: 'from', label: 'From', required: true, placeholder: 'orders/#', hint: 'A filter for the topics to copy.' },
      { ...targets, placeholder: 'archive/orders/#', hint: 'One pattern on each line. {key} and {payload.a.b} take levels from the message.' },
      decode, when, map,
    ],
  },
  bind: {
    about: 'Sends what some clients publish to another topic instead.',
    fields: [
      client, user,
      { name: 'from', label: 'From', placeholder: '$me/#', hint: 'The names that they publish on. The default is $me/#.' },
      { ...targets, placeholder: 'sensors/{client}/#', hint: 'One pattern on each line. {client} and {user} stand for the publisher’s.' },
      when, map,
    ],
  },
  subscribe: {
    about: 'Has some clients receive a topic under a name that they listen on.',
    fields: [
      client, user, topic, about,
      { name: 'as', label: 'As', placeholder: '$me/#', hint: 'The name that they see. The default is $me/<actual topic>.' },
      when, map, { ...decode, more: true }, ...settings,
    ],
  },
  split: {
    about: 'Shares a topic among some clients, so that exactly one of them gets each message.',
    fields: [
      { name: 'topic', label: 'Topic', required: true, placeholder: 'orders/#' },
      { name: 'weights', type: 'weights' },
      {
        name: 'sticky', label: 'Keep with one member', type: 'choice',
        options: () => [['', 'Nothing: deal each message afresh'], ['client', 'Each publisher'], ['topic', 'Each topic']],
      },
    ],
  },
  push: {
    about: 'Delivers a topic’s messages to a webhook, PostgreSQL or Kafka, in order. The preview connects to it.',
    fields: [
      topic, about,
      {
        name: 'url', label: 'URL', type: 'text', required: true, placeholder: 'https://hooks.example/alarms',
        hint: 'Or postgres://user:password@host/database, or kafka://host:9092/topic.',
      },
      {
        name: 'table', label: 'Table', type: 'text', required: true, applies: toPostgres,
        hint: 'With no map, it is made if missing. With one, the result’s keys are its columns.',
      },
      { name: 'kafka_key', label: 'Key', type: 'text', applies: toKafka, placeholder: '{client}', hint: 'Optional. The default is the topic.' },
      { name: 'secret', label: 'Secret', type: 'text', applies: toWebhook, hint: 'Optional. The key to sign with; it is never shown again.' },
      {
        name: 'headers', label: 'Headers', type: 'headers', applies: toWebhook, placeholder: 'X-Api-Key: abc',
        hint: 'Optional. One on each line; the values are never shown again.',
      },
      { name: 'batch', label: 'Batch', type: 'number', applies: toWebhook, half: true, more: true, hint: 'Most messages in one JSON array.' },
      { name: 'concurrency', label: 'Concurrency', type: 'number', applies: toWebhook, half: true, more: true, hint: 'Most requests at once.' },
      {
        name: 'secret_path', label: 'Path of the URL', type: 'choice', more: true,
        options: () => [['', 'May be shown'], ['true', 'Holds a token: never show it']],
      },
      when, map, { ...decode, more: true }, ...settings,
    ],
  },
  record: {
    about: 'Keeps a topic’s messages on disk, so that any client can replay them through $replay.',
    fields: [
      { name: 'topic', label: 'Topic', required: true, placeholder: 'plant/#', hint: 'A filter for the topics to record.' },
      { name: 'keep', label: 'Keep for', half: true, placeholder: '24h', hint: 'Such as 90m or 7d. The default is 24h.' },
      { name: 'max_size', label: 'Max size', half: true, placeholder: '2GB', hint: 'Optional. Past it, the oldest go. 0 is no limit.' },
      when,
    ],
  },
  bridge: {
    about: 'Shares a topic with another broker. Local delivery goes on whatever the remote does.',
    fields: [
      localNames, { ...remote, half: true },
      {
        name: 'direction', label: 'Direction', type: 'choice', half: true,
        options: () => [['both', 'Both ways'], ['out', 'Out: to the remote'], ['in', 'In: from the remote']],
      },
      remoteNames, when,
      { ...map, half: true, more: true, hint: 'A jq program that turns the local payload into the remote’s.' },
      { ...unmap, half: true, more: true, hint: 'The way back. With map alone, nothing comes in.' },
    ],
  },
  proxy: {
    about: 'Moves a topic to another broker. Local clients keep their names.',
    fields: [localNames, remote, remoteNames, map],
  },
}));
