// The sonar's picture as it comes in, newest at the top, with the detector's boxes.

import { address, get, loader } from "./api.js";
import { $, el, reconcile, toggle } from "./dom.js";
import { state, watch } from "./state.js";
import { clock, length, percent } from "./words.js";

const share = (value) => `${100 * value}%`;

function box({ x, y, width, height, name, confidence }) {
  const style = { left: share(x), top: share(y), width: share(width), height: share(height) };
  return el(
    x > 0.5 ? "div.box.right" : "div.box",
    { style },
    el("span", el("b", `${name} `), percent(confidence)),
  );
}

function strip({ image, aspect, boxes, break_us: breakUs }) {
  const picture = el("img", { src: address("api/strip", image), alt: "", loading: "lazy" });
  return el(
    "div",
    el("div.strip", { style: { aspectRatio: aspect } }, picture, boxes.map(box)),
    breakUs && el("p.break", `Pass began ${clock(breakUs)}`),
  );
}

export function startWaterfall() {
  const refresh = loader(async () => {
    if (!state.showWaterfall) return;
    const fall = await get("waterfall", {
      vessel: $("vessel").value || null,
      passes: state.passes,
    });
    reconcile($("vessel"), fall.vessels, (name) => el("option", { value: name }, name));
    $("vessel").value = fall.vessel;
    $("vessel").disabled = Boolean(state.passes);
    $("vessel").hidden = fall.vessels.length < 2;
    $("waterfall-range").textContent = fall.strips.length
      ? `${length(fall.range_m)} a side`
      : "No straight run yet";
    const boxes = fall.strips.flatMap((each) => each.boxes).length;
    $("strips").classList.toggle("crowded", boxes > fall.strips.length / 2 + 1);
    reconcile($("strips"), fall.strips, strip);
  });
  $("vessel").onchange = refresh;
  toggle($("toggle-waterfall"), "showWaterfall");
  watch(["showWaterfall"], () => ($("waterfall").hidden = !state.showWaterfall));
  watch(["showWaterfall", "version", "passes", "units"], refresh);
}
