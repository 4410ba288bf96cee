// "Not searched": how much is left, where, and the lines that would cover it.

import { get, loader } from "./api.js";
import { line, show } from "./chart.js";
import { $, el, fill } from "./dom.js";
import { downloadButton } from "./downloads.js";
import { set, state, watch } from "./state.js";
import { area, bearing, length, percent, whole } from "./words.js";

const LISTED = 12;

function row(badge, title, about, positions) {
  const onclick = () => show(line(positions));
  return el(
    "li",
    el("button.row", { onclick }, badge, el("span.about", el("b", title), el("span.quiet", about))),
  );
}

function listing(title, total, rows) {
  const rest = total - rows.length;
  return (
    total > 0 && [
      el("h3", title),
      el("ol", rows),
      rest > 0 && el("p.hint", `And ${whole(rest)} more, all in the GeoPackage export.`),
    ]
  );
}

function draw() {
  const { plan, survey } = state;
  const meaning = `“Searched” means that a pass saw the ground finely enough to show ${survey.target}. The chance of detecting one is modelled, and is never certainty.`;
  if (!plan?.area_m2) {
    const why = !survey.folder
      ? "Hatched ground on the map is not searched. Listing gaps and lines needs the survey folder."
      : plan
        ? "Nothing has been searched yet."
        : "Working out the gaps…";
    return fill($("gaps"), el("p.empty", why), el("p.hint", meaning));
  }
  // Rounded down, so that any gap at all keeps it under 100%.
  const share = Math.floor(100 * (1 - plan.gaps_m2 / plan.area_m2)) / 100;
  const whose = survey.area ? "the search area" : "the ground between the passes";
  const lines = plan.lines
    .slice(0, LISTED)
    .map((each) =>
      row(
        el("span.rank.line", each.name),
        `Heading ${bearing(each.heading_deg)} for ${length(each.length_m)}`,
        `From ${each.start}`,
        each.positions,
      ),
    );
  const gaps = plan.gaps
    .slice(0, LISTED)
    .map((gap) =>
      row(el("span.rank.gap"), area(gap.area_m2), `Around ${gap.position}`, gap.polygon[0]),
    );
  fill(
    $("gaps"),
    el("p.headline", el("b", area(plan.gaps_m2)), " not searched"),
    el("div.meter", el("i", { style: { width: percent(share) } })),
    el(
      "p",
      `${percent(share)} of ${whose} is searched. Over all of it, the modelled chance of detection is ${percent(plan.mean_pod)}.`,
    ),
    el(
      "p.hint",
      meaning,
      !survey.area &&
        " No search area was given (--area), so nothing beyond the outermost passes is counted.",
    ),
    plan.lines.length > 0 &&
      downloadButton("lines.gpx", "Download the lines", "As routes for a chartplotter"),
    listing("Lines to run", plan.line_count, lines),
    listing("Largest gaps", plan.gap_count, gaps),
  );
}

export function startGaps() {
  // Gaps are costly to find in a large survey, so they are fetched only while they are in sight.
  const refresh = loader(async () => {
    const gaps = state.tab === "gaps" || state.mode === "coverage";
    if (state.survey.folder && gaps) set({ plan: await get("plan") });
  }, 4);
  watch(["version", "tab", "mode"], refresh);
  watch(["plan", "units"], draw);
}
