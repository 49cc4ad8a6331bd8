// The shards of a cluster.

import { causeView } from './cluster.js';
import { byId } from './dom.js';
import { count, plural, span } from './format.js';
import { table, textColumn } from './table.js';

const slow = 10; // seconds of lag

const toneOf = ({ state }) => ({ streaming: 'good', connecting: 'warn' })[state] ?? 'bad';

/** One that is away has a warning from the daemon. */
export function shardNotices({ shards = [] }) {
  const notice = (tone, title, text) => ({ tone, title, text, target: '#shards', more: [] });
  return shards
    .filter(({ state, lag_seconds: lag }) => state !== 'away' && (state !== 'streaming' || lag >= slow))
    .map((shard) => (shard.state === 'streaming'
      ? notice('warn', `Shard ${shard.index} is behind`, `by ${span(shard.lag_seconds)}`)
      : notice(toneOf(shard), `Shard ${shard.index} is ${shard.state}`, shard.cause ?? '')));
}

const figure = (title, style, read) => textColumn(title, style, (shard) => (shard.state === 'away' ? ['–', 'muted'] : read(shard)));

const showTable = table(byId('shards'), {
  title: 'Shards',
  empty: '',
  keyOf: ({ index }) => String(index),
  wordsOf: ({ index, member = '', state }) => `${index} ${member} ${state}`,
  urgencyOf: ({ state, lag_seconds: lag }) => (state !== 'streaming' ? 2 : Number(lag >= slow)),
  columns: [
    { title: 'Shard', style: '', create: ({ index }) => causeView(String(index)) },
    textColumn('Member', '', ({ member }) => member ?? ['–', 'muted']),
    textColumn('State', '', (shard) => [shard.state, `badge ${toneOf(shard)}`]),
    figure('Lag', 'number', ({ lag_seconds: lag }) => [span(lag), lag >= slow ? 'warn' : '']),
    figure('Unread', 'number.minor', ({ lag_chunks: unread }) => [plural(unread, 'chunk'), 'muted']),
    figure('Queued', 'number.minor', ({ queued }) => count(queued)),
    figure('Dead', 'number.minor', ({ dead_letters: letters }) => [count(letters), letters > 0 ? 'warn' : '']),
  ],
});

export function showShards({ shards }) {
  showTable(shards ?? []);
  byId('shards').hidden = !shards;
}
