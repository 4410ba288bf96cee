// Requests to the server.

import { $ } from "./dom.js";

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return `${path}?${new URLSearchParams(given)}`;
}

export async function request(url, options = {}) {
  const response = await fetch(url, { signal: AbortSignal.timeout(60_000), ...options });
  if (!response.ok) {
    throw Object.assign(new Error(await response.text()), { status: response.status });
  }
  return response;
}

export async function get(path, query, options) {
  return (await request(address(`api/${path}`, query), options)).json();
}

export async function post(path, body) {
  const options = { method: "POST", headers: { "content-type": "application/json" } };
  return (await request(`api/${path}`, { ...options, body: JSON.stringify(body) })).json();
}

const troubles = new Map();

/** Shows a problem until its owner clears it. A stale map must never pass for a fresh one. */
export function trouble(owner, message) {
  if (message) troubles.set(owner, message);
  else troubles.delete(owner);
  $("trouble").textContent = troubles.get("link") ?? [...troubles.values()][0] ?? "";
  $("trouble").hidden = !troubles.size;
}

/**
 * Wraps a loader so that it runs once at a time: calls made meanwhile become one more run.
 * Between runs it rests for `rest` times as long as it worked, which leaves a busy station its
 * processor. A failure is tried again.
 */
export function loader(load, rest = 0.5) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      const began = performance.now();
      let restMs = 2000;
      try {
        await load();
        trouble(load, null);
        restMs = rest * (performance.now() - began);
      } catch (error) {
        trouble(load, `Part of the map is out of date: ${error.message}`);
        wanted = true;
      }
      await sleep(restMs);
    }
    running = false;
  };
}

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
