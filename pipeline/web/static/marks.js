// What is drawn over the cells: tracks, boats, contacts and the plan.

import { line, map, point } from "./chart.js";
import { GAP, INK, PLANNED } from "./colours.js";
import { el } from "./dom.js";
import { set, state, watch } from "./state.js";
import { ago } from "./words.js";

const BIG_PINS = 5;

/** A layer that `draw` fills again whenever one of the keys changes. */
function redrawn(keys, draw) {
  const group = L.layerGroup().addTo(map);
  watch(keys, () => {
    group.clearLayers();
    for (const layer of draw().flat(2)) if (layer) group.addLayer(layer);
  });
}

function marker(position, html, options) {
  const icon = L.divIcon({
    html,
    className: "mark",
    iconSize: [44, 44],
    iconAnchor: options.anchor,
  });
  return L.marker(position, { icon, ...options });
}

/** A line with a white edge, which shows on any colour. */
function cased(points, style) {
  const casing = {
    color: "#fff",
    weight: style.weight + 2.5,
    opacity: 0.85 * (style.opacity ?? 1),
  };
  return [casing, style].map((each) => L.polyline(points, { ...each, interactive: false }));
}

function drawTracks() {
  if (!state.showTracks) return [];
  const tracks = state.tracks.slice(0, state.passes ?? undefined).map((t) => line(t.positions));
  const newest = state.passes && tracks.pop();
  return [
    L.polyline(tracks, { color: INK, weight: 1.25, opacity: 0.75, interactive: false }),
    newest && cased(newest, { color: INK, weight: 3 }),
  ];
}

function drawBoat(boat) {
  const hull = el("i.hull", { style: { rotate: `${boat.heading_deg}deg` } });
  const name = boat.silent_s ? `${boat.vessel}, silent ${ago(boat.silent_s)}` : boat.vessel;
  const html = el(boat.silent_s ? "div.boat.silent" : "div.boat", hull, el("span", name));
  const options = { interactive: false, keyboard: false, zIndexOffset: 3000 };
  return [
    state.showTracks && cased(line(boat.wake), { color: INK, weight: 2 }),
    marker(point(boat.latitude, boat.longitude), html, options),
  ];
}

function drawContact(contact) {
  const position = point(contact.latitude, contact.longitude);
  const selected = contact.id === state.selected;
  const pin = el(`div.pin.${contact.status}`, el("span", contact.rank));
  pin.classList.toggle("minor", contact.rank > BIG_PINS && !selected);
  pin.classList.toggle("first", contact.rank === 1);
  pin.classList.toggle("selected", selected);
  const options = {
    anchor: [22, 48],
    title: `${contact.rank}. ${contact.name}`,
    zIndexOffset: selected ? 2000 : Math.max(0, 1000 - 50 * contact.rank),
  };
  const ring = { radius: contact.radius_m, fill: false, interactive: false };
  return [
    selected && [
      L.circle(position, { ...ring, color: "#fff", weight: 5 }),
      L.circle(position, { ...ring, color: INK, weight: 2.5, dashArray: "6 6" }),
    ],
    marker(position, pin, options).on("click", () =>
      set({ tab: "contacts", selected: contact.id }),
    ),
  ];
}

function drawLine({ name, positions }) {
  const points = line(positions);
  const label = marker(points[0], el("div.line-name", name), {
    interactive: false,
    keyboard: false,
  });
  return [...cased(points, { color: PLANNED, weight: 3.5, dashArray: "10 7" }), label];
}

function drawPlan() {
  const { plan, passes, mode, survey } = state;
  const rings = (polygons) => polygons.map((polygon) => polygon.map(line));
  const outline = { color: INK, weight: 2.5, dashArray: "12 6", fill: false, interactive: false };
  const gap = { color: GAP, weight: 2, fillOpacity: 0.4, interactive: false };
  const planning = plan && mode === "coverage" && !passes;
  return [
    survey.area && L.polygon(rings(survey.area), outline),
    planning && plan.gaps.map(({ polygon }) => L.polygon(rings([polygon]), gap)),
    planning && state.tab === "gaps" && plan.lines.map(drawLine),
  ];
}

export function startMarks() {
  redrawn(["tracks", "showTracks", "passes"], drawTracks);
  redrawn(["plan", "mode", "passes", "tab"], drawPlan);
  redrawn(["detail"], () => (state.detail?.second_look ? drawLine(state.detail.second_look) : []));
  const pinned = (c) => state.mode !== "coverage" || c.rank <= BIG_PINS || c.id === state.selected;
  redrawn(["contacts", "selected", "mode"], () => state.contacts.filter(pinned).map(drawContact));
  redrawn(["status", "passes", "showTracks"], () =>
    state.passes ? [] : state.status.boats.map(drawBoat),
  );
}
