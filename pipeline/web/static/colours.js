// What each colour on the map means, and the legend that says so.

import { $, el, fill } from "./dom.js";
import { state, watch } from "./state.js";
import { percent } from "./words.js";

export const INK = "#12212f";
export const PLANNED = "#b4128c"; // magenta, as routes are on a chart
export const GAP = "#e08600";
export const FAINT = 0.1; // a confidence below this is background

const THIN = "#aeb4ba"; // grey, which the ramp never is
// One hue from light to dark, so that the order survives any colour vision.
const COVERED = ["#b5e2d6", "#62b8ad", "#1f8285"];

const podSteps = () => [0, 0.5, 0.8].map((t) => t + (1 - t) * state.survey.poor_pod);

function confidenceColour(confidence) {
  const { ramp } = state.survey;
  return ramp[Math.round(confidence * (ramp.length - 1))];
}

export function hexColour(confidence, pod) {
  const thin = pod < state.survey.poor_pod;
  if (state.mode === "coverage") {
    return thin ? THIN : COVERED[podSteps().findLastIndex((step) => pod >= step)];
  }
  return thin && confidence < FAINT ? THIN : confidenceColour(confidence);
}

function key(colour, text) {
  const swatch = colour ? el("i", { style: { background: colour } }) : el("i.unsearched");
  return el("span.key", swatch, text);
}

function drawLegend() {
  const { ramp, target } = state.survey;
  $("legend").hidden = state.mode === "sonar";
  const coverage = state.mode === "coverage";
  const scale = coverage
    ? el(
        "div.keys",
        podSteps().map((step, at) => key(COVERED[at], `${percent(step)}+`)),
      )
    : [
        el("div.ramp", { style: { background: `linear-gradient(90deg, ${ramp.join()})` } }),
        el("div.ends", el("span", "Nothing seen"), el("span", "Seen every pass")),
      ];
  fill(
    $("legend"),
    el("b", coverage ? `Chance of detecting ${target} (modelled)` : "Mean confidence of passes"),
    scale,
    el("div.keys", key(THIN, "Poorly seen"), key(null, "Not searched")),
  );
}

export const startLegend = () => watch(["mode"], drawLegend);
