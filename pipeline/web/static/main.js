// Starts the page and keeps it up to date.

import { get, sleep, trouble } from "./api.js";
import { map, startChart } from "./chart.js";
import { startLegend } from "./colours.js";
import { startContacts } from "./contacts.js";
import { startDetail } from "./detail.js";
import { $, choice, facts, fill } from "./dom.js";
import { startDownloads } from "./downloads.js";
import { startGaps } from "./gaps.js";
import { startHexes } from "./hexes.js";
import { startMarks } from "./marks.js";
import { startPlace } from "./place.js";
import { startReplay } from "./replay.js";
import { set, state, watch } from "./state.js";
import { startWaterfall } from "./waterfall.js";
import { ago, area, whole } from "./words.js";

const POLL_MS = 500;
const PATIENCE_MS = 10_000;
const WIDE_PX = 1100;

let heardAt = Date.now();

/** Asks until the server answers, saying meanwhile how old the map is. */
async function insist(path) {
  for (;;) {
    try {
      const answer = await get(path, {}, { signal: AbortSignal.timeout(PATIENCE_MS) });
      heardAt = Date.now();
      trouble("link", null);
      return answer;
    } catch (error) {
      const cause = error.status ? error.message : "No connection to the station.";
      trouble("link", `${cause} This map is ${ago((Date.now() - heardAt) / 1000)} old.`);
      $("live").hidden = true;
      await sleep(2 * POLL_MS);
    }
  }
}

function adopt(status) {
  const begins = status.live && !state.status?.live && state.survey.folder;
  set({ status, version: status.version });
  if (begins && innerWidth >= WIDE_PX) set({ showWaterfall: true });
  $("live").hidden = !status.live;
  trouble("source", status.trouble);
}

function drawTotals() {
  const { searched_m2: searched, passes, contacts } = state.status;
  const totals = [
    ["searched", area(searched)],
    passes > 0 && [passes === 1 ? "pass" : "passes", whole(passes)],
    [contacts === 1 ? "contact" : "contacts", whole(contacts)],
  ];
  fill($("totals"), facts(totals));
}

function startFrame() {
  const { name, folder } = state.survey;
  $("name").textContent = name;
  document.title = `${name} · swathmap`;
  for (const node of document.querySelectorAll(".needs-folder")) node.hidden = !folder;
  choice($("units"), "units");
  choice($("tabs"), "tab", (tab) => ({
    selected: null,
    mode: tab === "gaps" ? "coverage" : "finds",
  }));
  watch(["units"], () => localStorage.setItem("units", state.units));
  watch(["status", "units"], drawTotals);
  watch(["tab", "selected"], () => {
    const open = state.selected ? "detail" : state.tab;
    for (const id of ["contacts", "detail", "gaps"]) $(id).hidden = id !== open;
  });
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.querySelector(".close").onclick = () => dialog.close();
  }
}

const [survey, status] = await Promise.all([insist("survey"), insist("status")]);
set({ survey });
adopt(status);
startFrame();
startWaterfall();
startChart();
startHexes(map, startReplay); // a long survey's tracks are slow to read, so they come second
startContacts();
startLegend();
startMarks();
startDetail();
startGaps();
startPlace();
startDownloads();
(async () => {
  for (;;) {
    await sleep(POLL_MS);
    if (!document.hidden) adopt(await insist("status"));
  }
})();
