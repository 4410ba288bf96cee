// The slider that shows the map as it stood after each pass.

import { get, loader } from "./api.js";
import { $ } from "./dom.js";
import { set, state, watch } from "./state.js";
import { clock, passes } from "./words.js";

const STEP_MS = 1100;

let playing = null;

const goTo = (count) => set({ passes: count >= state.tracks.length ? null : count });

function play(on) {
  clearInterval(playing);
  playing = on ? setInterval(step, STEP_MS) : null;
  $("play").textContent = on ? "Pause" : "Replay";
  if (on && !state.passes) goTo(1);
}

function step() {
  goTo(state.passes + 1);
  if (!state.passes) play(false);
}

function draw() {
  const total = state.tracks.length;
  const current = state.passes && state.tracks[state.passes - 1];
  $("replay").hidden = total < 2;
  $("slider").max = total;
  $("slider").value = state.passes ?? total;
  $("slider-text").textContent = current
    ? `Pass ${state.passes} of ${total}`
    : `All ${passes(total)}`;
  $("replaying").hidden = !current;
  if (current) $("replaying").textContent = `Replay: the map at ${clock(current.end_us)}`;
}

export function startReplay() {
  $("slider").oninput = () => {
    play(false);
    goTo($("slider").valueAsNumber);
  };
  $("play").onclick = () => play(!playing);
  watch(
    ["version"],
    loader(async () => set({ tracks: await get("tracks") }), 8),
  );
  watch(["tracks", "passes"], draw);
}
