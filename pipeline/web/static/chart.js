// The Leaflet map: its view, its background and its controls.

import { $, choice, el, toggle } from "./dom.js";
import { state, watch } from "./state.js";

const MAX_ZOOM = 23;
const CLOSE_ZOOM = 21;
const MOSAIC_REFRESH_MS = 4000;

export const map = L.map("map", {
  zoomControl: false,
  attributionControl: false,
  zoomSnap: 0.25,
  maxZoom: MAX_ZOOM,
}).setView([0, 0], 2);
map.createPane("hexes").style.zIndex = 300;

let following = true; // the view keeps the whole survey in sight until someone moves it

/** A position on the survey's side of the antimeridian. */
export function point(latitude, longitude) {
  const home = state.status.bounds?.[0][1] ?? longitude;
  return L.latLng(latitude, longitude + 360 * Math.round((home - longitude) / 360));
}

export const line = (positions) => positions.map((position) => point(...position));

export function show(points) {
  following = false;
  map.fitBounds(L.latLngBounds(points), { maxZoom: CLOSE_ZOOM, padding: [80, 80] });
}

export function reveal(position) {
  following = false;
  map.setView(position, Math.max(map.getZoom(), CLOSE_ZOOM - 1));
}

function follow(always) {
  const { bounds, boats } = state.status;
  const area = state.survey.area?.flat(2) ?? [];
  const points = line([...(bounds ?? []), ...area, ...boats.map((b) => [b.latitude, b.longitude])]);
  if (!following || !points.length) return;
  const whole = L.latLngBounds(points);
  if (always || !map.getBounds().contains(whole) || map.getZoom() < map.getBoundsZoom(whole) - 2) {
    const padding = { paddingTopLeft: [40, 84], paddingBottomRight: [40, 48] };
    map.fitBounds(whole, { ...padding, maxZoom: CLOSE_ZOOM, animate: false });
  }
}

function startView() {
  const stopFollowing = () => (following = false);
  $("map").addEventListener("wheel", stopFollowing, { passive: true });
  $("map").addEventListener("pointerdown", stopFollowing);
  $("map").addEventListener("keydown", stopFollowing);
  for (const [id, step] of [
    ["zoom-in", 1],
    ["zoom-out", -1],
  ]) {
    $(id).onclick = () => {
      stopFollowing();
      map.setZoom(map.getZoom() + step);
    };
  }
  $("fit").onclick = () => {
    following = true;
    follow(true);
  };
  const resized = () => {
    map.invalidateSize();
    follow(true);
  };
  resized();
  new ResizeObserver(resized).observe($("map"));
  watch(["status"], () => follow(false));
}

/** Lays fresh tiles over the old before taking those away, so that a live mosaic never blinks. */
function startMosaic() {
  let shown = null;
  let loading = null;
  let stale = false;
  const refresh = () => {
    if (state.mode !== "sonar") {
      shown?.remove();
      loading?.remove();
      shown = loading = null;
      return;
    }
    stale = Boolean(loading);
    if (stale) return;
    const url = `mosaic/{z}/{x}/{y}?passes=${state.passes ?? 0}&version=${state.version}`;
    // Tiles have 512 pixels, which a dense screen shows in half the space.
    const size = devicePixelRatio > 1.4 ? { tileSize: 256 } : { tileSize: 512, zoomOffset: -1 };
    const options = { ...size, minZoom: 1, maxZoom: MAX_ZOOM, className: "mosaic", zIndex: 2 };
    const began = performance.now();
    const restMs = () => Math.max(MOSAIC_REFRESH_MS, 5 * (performance.now() - began));
    const layer = (loading = L.tileLayer(url, options));
    layer.once("load", () =>
      setTimeout(
        () => {
          if (loading !== layer) return;
          shown?.remove();
          [shown, loading] = [layer, null];
          if (stale) refresh();
        },
        state.status.live && !state.passes ? restMs() : 250,
      ),
    );
    layer.addTo(map);
  };
  watch(["mode", "version", "passes"], refresh);
}

function startScale() {
  let scale = null;
  watch(["units"], () => {
    scale?.remove();
    const metric = state.units === "m";
    const options = { position: "bottomright", maxWidth: 140, metric, imperial: !metric };
    scale = L.control.scale(options).addTo(map);
  });
}

export function startChart() {
  const { basemap } = state.survey;
  if (basemap) {
    // The hatching still shows through, since a chart says nothing of what was searched.
    const look = { opacity: 0.7, referrerPolicy: "origin" };
    L.tileLayer(basemap.url, { ...look, maxNativeZoom: basemap.max_zoom, maxZoom: MAX_ZOOM }).addTo(
      map,
    );
    $("stage").append(el("small.credit", basemap.credit));
  }
  choice($("modes"), "mode");
  toggle($("toggle-tracks"), "showTracks");
  startView();
  startMosaic();
  startScale();
}
