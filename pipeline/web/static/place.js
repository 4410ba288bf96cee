// A tap on the map: what is known of that spot, and a way to mark a contact there.

import { get, post, trouble } from "./api.js";
import { map } from "./chart.js";
import { el } from "./dom.js";
import { set, state } from "./state.js";
import { passes, percent } from "./words.js";

function knowledge(cell) {
  if (!cell?.searched)
    return [el("b", "Not searched"), el("span", "No pass saw all of this spot well.")];
  const searched = cell.pod >= state.survey.poor_pod;
  return [
    el("b", `${searched ? "Searched" : "Poorly seen"}, ${passes(cell.passes_looked)}`),
    el("span", `${percent(cell.pod)} modelled chance of detecting ${state.survey.target}.`),
    cell.passes_detected > 0 &&
      el("span", `Something was seen in ${passes(cell.passes_detected)}.`),
  ];
}

function adder(position) {
  const options = Object.entries(state.survey.labels).map(([value, name]) =>
    el("option", { value }, name),
  );
  const label = el("select", { ariaLabel: "What it looks like" }, options);
  const failure = el("span.failed", { role: "alert" });
  const button = el("button.primary", "Add a contact here");
  button.onclick = async () => {
    button.disabled = true;
    try {
      const { id, version } = await post("contacts", { ...position, label: label.value });
      map.closePopup();
      set({ tab: "contacts", selected: id, version });
    } catch (error) {
      failure.textContent = `Not saved: ${error.message}`;
      button.disabled = false;
    }
  };
  return [label, button, failure];
}

async function describe({ latlng }) {
  const position = { latitude: latlng.lat, longitude: latlng.wrap().lng };
  const place = await get("place", { ...position, passes: state.passes });
  const content = el(
    "div.place",
    el(
      "p.position",
      place.position.map((half) => el("span", half)),
    ),
    knowledge(place.cell),
    state.survey.folder && !state.passes && adder(position),
  );
  const options = { minWidth: 250, closeOnClick: false, autoPanPaddingTopLeft: [10, 72] };
  L.popup(options).setLatLng(latlng).setContent(content).openOn(map);
}

export function startPlace() {
  map.on("click", (event) => {
    if (document.querySelector(".place")) return map.closePopup();
    describe(event).then(
      () => trouble(describe, null),
      (error) => trouble(describe, `That spot could not be looked up: ${error.message}`),
    );
  });
}
