// The cells, painted on one canvas that covers the view and a margin around it.

import { address, loader, request } from "./api.js";
import { FAINT, hexColour } from "./colours.js";
import { state, watch } from "./state.js";

const MARGIN = 0.2; // of the view, on each side
const MAX_PIXELS = 12e6; // tablets refuse larger canvases
const OUTLINED_PX = 7; // smaller hexes are left without an outline

function decode(buffer) {
  const numbers = new Float32Array(buffer);
  const [resolution, corners, count] = numbers;
  let at = 3;
  const take = (size) => numbers.subarray(at, (at += size));
  const [cornerX, cornerY] = [corners, corners].map(take);
  const [x, y, confidence, pod, share] = Array(5).fill(count).map(take);
  return { resolution, cornerX, cornerY, x, y, confidence, pod, share };
}

function paint(pen, { cornerX, cornerY, x, y, confidence, pod, share }) {
  const edgePx = Math.hypot(cornerX[0], cornerY[0]);
  pen.lineWidth = 0.7;
  pen.strokeStyle = "#ffffff38";
  // A path for each hex: canvases fill many small convex shapes faster than one large one.
  for (let i = 0; i < x.length; i++) {
    const found = confidence[i] >= FAINT && state.mode !== "coverage";
    if (!found && !share[i]) continue;
    // A hex shrinks to the share of it that was searched, and the hatching shows around it.
    const scale = found || share[i] === 1 ? 1 + 0.4 / edgePx : Math.sqrt(share[i]);
    pen.beginPath();
    for (let k = 0; k < cornerX.length; k++) {
      pen.lineTo(x[i] + cornerX[k] * scale, y[i] + cornerY[k] * scale);
    }
    pen.closePath();
    pen.fillStyle = hexColour(confidence[i], pod[i]);
    pen.fill();
    if (edgePx > OUTLINED_PX) pen.stroke();
  }
}

/** `painted` is called once the first hexes are on the map. */
export function startHexes(map, painted) {
  let shown = null;
  const refresh = loader(async () => {
    const zoom = map.getZoom();
    const margin = map.getSize().multiplyBy(MARGIN).round();
    const corner = map.getPixelBounds().min.subtract(margin);
    const size = map.getSize().add(margin.multiplyBy(2));
    if (!size.x || !size.y || state.mode === "sonar") return;
    const view = { zoom, left: corner.x, top: corner.y, width: size.x, height: size.y };
    const response = await request(address("api/hexes", { ...view, passes: state.passes }));
    const hexes = decode(await response.arrayBuffer());

    const density = Math.min(devicePixelRatio, Math.sqrt(MAX_PIXELS / (size.x * size.y)));
    const canvas = document.createElement("canvas");
    Object.assign(canvas, { width: size.x * density, height: size.y * density });
    Object.assign(canvas.dataset, { resolution: hexes.resolution, hexes: hexes.x.length });
    const pen = canvas.getContext("2d");
    pen.scale(density, density);
    paint(pen, hexes);

    const bounds = [corner, corner.add(size)].map((point) => map.unproject(point, zoom));
    const overlay = L.svgOverlay(canvas, bounds, { pane: "hexes", className: "hexes" }).addTo(map);
    // Safari frees a canvas's memory only when it is made empty.
    if (shown) shown.remove().getElement().width = 0;
    else painted();
    shown = overlay;
  });
  map.on("moveend", refresh);
  watch(["version", "passes", "mode"], refresh);
  watch(["mode"], () => (map.getPane("hexes").hidden = state.mode === "sonar"));
}
