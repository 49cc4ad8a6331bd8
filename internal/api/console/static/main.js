import { get, poll } from './api.js';
import { isFromStandby, showMembers } from './cluster.js';
import { refreshActivity } from './activity.js';
import { showAway, showHealth } from './health.js';
import { refreshHistory } from './history.js';
import { showLetters } from './letters.js';
import { parts } from './parts.js';
import { showShards } from './shards.js';
import { forgetWaiting } from './waiting.js';
import { forgetResults, showWindows } from './windows.js';

const showParts = parts(() => refresh());

/** The new rules may redact what the page shows. */
function onNewRules() {
  forgetResults();
  forgetWaiting();
}

const refresh = poll(1000, async () => {
  const status = await get('status');
  if (!isFromStandby(status)) await Promise.all([refreshHistory(), refreshActivity(onNewRules)]);
  showHealth(status);
  showMembers(status);
  showShards(status);
  showParts(status);
  showWindows(status.rules);
  if (!isFromStandby(status)) showLetters(status);
}, showAway);
