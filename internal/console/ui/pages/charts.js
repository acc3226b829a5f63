import { app } from '../lib/app.js';
import { Chart } from '../lib/chart.js';
import { h } from '../lib/dom.js';
import { bytes, count } from '../lib/format.js';
import { loading, pageHead } from '../lib/widgets.js';

export function chartsPage() {
  const charts = [
    new Chart('Throughput', 'messages a second', [['received', 'Received'], ['sent', 'Sent']]),
    new Chart('Backlog', 'messages that wait or are unacknowledged', [['queued', 'Queued']]),
    new Chart('Drops', 'messages a second', [['dropped', 'Dropped']]),
    new Chart('Clients', 'connected', [['connected', 'Connected']]),
  ];
  const tile = (label, value) => h('div.tile', h('span.hint', label), h('strong', value));
  function view() {
    const { status } = app;
    return [
      pageHead('Charts', 'Up to the last 15 minutes. For a longer memory, scrape /metrics.'),
      !status ? h('section.card', loading()) : [
        h('div.card.tiles',
          tile('Sessions', count(status.sessions)), tile('Subscriptions', count(status.subscriptions)),
          tile('Retained values', count(status.retained)), tile('Stored', bytes(status.store_bytes))),
        h('div.charts', charts.map((chart) => chart.view(status.samples ?? []))),
      ],
    ];
  }
  return { view };
}
