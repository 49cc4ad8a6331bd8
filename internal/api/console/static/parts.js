// The tables of rules, channels, feeds, sinks and copies.

import { pathOf, post } from './api.js';
import { byId, el, onCommand, show, toast } from './dom.js';
import { ago, count, span } from './format.js';
import { table, textColumn } from './table.js';
import { ruleState, sinkState, toneOf, urgency } from './trouble.js';
import { askWaiting } from './waiting.js';

const stateColumn = (stateOf) => textColumn('State', '', (item) => [stateOf(item), `badge ${toneOf(stateOf(item))}`]);
const countColumn = (title, name, style = '', tone = '') => textColumn(title, `number.${style}`, (item) => [count(item[name]), item[name] > 0 ? tone : 'muted']);
const kindColumn = textColumn('Kind', 'minor', (item) => [item.kind, 'muted']);

/** An error that has been dealt with is not shown. */
function nameColumn(inTrouble) {
  const create = ({ name }) => {
    const cause = el('div.cause.bad');
    const update = (item) => {
      cause.title = (inTrouble(item) && item.last_error) || '';
      show(cause, cause.title);
    };
    return { element: el('div', name, cause), update };
  };
  return { title: 'Name', style: '', create };
}

function holdingColumn(canAsk) {
  const create = ({ name }) => {
    const element = el(canAsk ? 'button.link' : 'span');
    if (canAsk) Object.assign(element, { title: `What is ${name} waiting for?`, onclick: () => askWaiting(name) });
    const update = ({ holding = {} }) => {
      const held = Object.entries(holding).filter(([, number]) => number > 0);
      const words = held.map(([what, number]) => `${count(number)}\u00a0${(number === 1 ? what.replace(/(?<=ch)es$|s$/, '') : what).replaceAll('_', ' ')}`);
      show(element, words.join(', ') || 'nothing');
      element.hidden = !Object.keys(holding).length;
    };
    return { element, update };
  };
  return { title: 'Holding', style: '', create };
}

function pauseColumn(target, refresh) {
  const create = (first) => {
    let item = first;
    const element = onCommand(el('button'), async () => {
      const result = await post(pathOf(target, item.name, item.paused ? 'resume' : 'pause'));
      const state = result.paused ? 'paused' : 'resumed';
      const effect = !result.paused ? '' : target === 'rules' ? ', and misses what happens meanwhile' : ', and queues its actions';
      toast(result.applied ? `${item.name} is ${state}${effect}.` : `${item.name} will be ${state} once ecad has read the log up to now.`);
      await refresh();
    });
    const update = (now) => {
      item = now;
      show(element, item.paused ? 'Resume' : 'Pause');
      element.ariaLabel = `${element.textContent} ${item.name}`;
      element.disabled = item.enabled === false;
    };
    return { element, update };
  };
  return { title: 'Pause', style: 'action', create };
}

/** Builds the tables, and returns the function that fills them from a status. refresh asks for a new one. */
export function parts(refresh) {
  const ruleTable = (id, title, isRule) => table(byId(id), {
    title,
    empty: 'The config has no rules. Add one, and run: ecad reload',
    wordsOf: (rule) => `${rule.name} ${rule.kind} ${ruleState(rule)}`,
    urgencyOf: (rule) => urgency(ruleState(rule), rule.dead_letters),
    columns: [
      nameColumn((rule) => rule.dead_letters > 0), ...(isRule ? [kindColumn] : []), stateColumn(ruleState), holdingColumn(isRule),
      countColumn('Fired', 'fired', 'minor'), textColumn('Last', 'number.minor', (rule) => [rule.last_fired_at ? ago(rule.last_fired_at) : 'never', 'muted']),
      countColumn('Dead', 'dead_letters', 'minor', 'warn'), pauseColumn('rules', refresh),
    ],
  });
  const [showRules, showChannels] = [ruleTable('rules', 'Rules', true), ruleTable('channels', 'Channels', false)];
  const showSinks = table(byId('sinks'), {
    title: 'Sinks',
    empty: 'The config has no sinks.',
    wordsOf: (sink) => `${sink.name} ${sink.kind} ${sinkState(sink)}`,
    urgencyOf: (sink) => urgency(sinkState(sink), sink.dead_letters),
    columns: [
      nameColumn((sink) => sink.state !== 'ok' || sink.dead_letters > 0), kindColumn, stateColumn(sinkState), countColumn('Queued', 'queued'),
      textColumn('Oldest', 'number.minor', (sink) => (sink.queued > 0 ? span(sink.oldest_seconds) : ['–', 'muted'])),
      countColumn('Settled', 'settled', 'minor'), countColumn('Failed tries', 'failed_attempts', 'minor'),
      countColumn('Dead', 'dead_letters', 'minor', 'warn'), pauseColumn('sinks', refresh),
    ],
  });
  const showFeeds = table(byId('feeds'), {
    title: 'Feeds',
    empty: '',
    keyOf: (feed) => `${feed.event} ${feed.topic}`,
    wordsOf: (feed) => `${feed.event} ${feed.topic} ${feed.state}`,
    urgencyOf: (feed) => urgency(feed.state),
    columns: [
      textColumn('Event', '', (feed) => feed.event), textColumn('Topic', '', (feed) => feed.topic), stateColumn((feed) => feed.state),
      countColumn('Behind', 'lag'), countColumn('Records', 'records', 'minor'),
    ],
  });
  const showCopies = table(byId('copies'), {
    title: 'Copies of tables',
    empty: '',
    keyOf: (copy) => copy.table,
    wordsOf: (copy) => `${copy.table} ${copy.state}`,
    urgencyOf: (copy) => urgency(copy.state),
    columns: [textColumn('Table', '', (copy) => copy.table), stateColumn((copy) => copy.state), countColumn('Rows', 'rows')],
  });
  return (status) => {
    const channels = status.rules.filter((rule) => rule.kind === 'channel');
    showRules(status.rules.filter((rule) => rule.kind !== 'channel'));
    showChannels(channels);
    showSinks(status.sinks);
    showFeeds(status.feeds ?? []);
    showCopies(status.copies);
    byId('feeds').hidden = !status.feeds?.length;
    byId('channels').hidden = !channels.length;
    byId('copies').hidden = !status.copies.length;
  };
}
