// What the page is showing, and who wants to know when it changes.

export const state = {
  survey: null, // facts that never change while the server runs
  status: null, // totals and boats, as last polled
  version: null, // changes whenever the map does
  contacts: [],
  tracks: [],
  plan: null,
  passes: null, // how many passes the replay shows; null is the present
  selected: null, // a contact's id
  detail: null,
  tab: "contacts",
  mode: "finds",
  units: localStorage.getItem("units") ?? "m",
  showTracks: true,
  showWaterfall: false,
};

const watchers = [];

/** Calls `react` now, and again whenever one of the keys changes. */
export function watch(keys, react) {
  watchers.push({ keys, react });
  react();
}

/** Equal data is no change, so polling redraws nothing under a finger or a caret. */
export function set(values) {
  const changed = Object.keys(values).filter(
    (key) => JSON.stringify(values[key]) !== JSON.stringify(state[key]),
  );
  Object.assign(state, values);
  for (const { keys, react } of watchers) {
    if (keys.some((key) => changed.includes(key))) react();
  }
}
