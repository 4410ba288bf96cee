// One contact: where it is, what each pass saw, and the operator's review.

import { get, loader, post } from "./api.js";
import { line, point, reveal, show } from "./chart.js";
import { chipAddress, rankBadge, statusTag } from "./contacts.js";
import { $, el, facts, fill, reconcile } from "./dom.js";
import { set, state, watch } from "./state.js";
import { bearing, clock, length, percent } from "./words.js";

const PAUSE_MS = 1200;
const RETRY_MS = 2000;

const drafts = new Map(); // remarks that are typed and not yet saved, by contact

const parts = {
  head: el("div"),
  looks: el("div.looks"),
  facts: el("div"),
  buttons: el("div.pair"),
  remarks: el("textarea", { rows: 1, placeholder: "Remarks", ariaLabel: "Remarks" }),
  saved: el("p.saved", { role: "status" }),
};

function picture(contact, look) {
  return el("img", { src: chipAddress(contact, look), alt: "Sonar image", loading: "lazy" });
}

function lookCard([contact, look, number]) {
  const verdict = look.hit ? `Seen, ${percent(look.confidence)}` : "Not seen";
  const title = number ? `Pass ${number}` : clock(look.time_us);
  const where = `${length(look.ground_range_m)} ${look.side}, heading\u00a0${bearing(look.heading_deg)}`;
  const enlarge = () => {
    $("enlarged").querySelector("h2").textContent = `${title}: ${verdict}`;
    const about = `${look.vessel}, ${clock(look.time_us)}. ${where}. ${length(contact.chip_m)} square.`;
    const chance = `This pass had a ${percent(look.pod)} modelled chance of detecting it.`;
    fill($("enlarged-look"), picture(contact, look), el("p", `${about} ${chance}`));
    $("enlarged").showModal();
  };
  return el(
    look.hit ? "figure.hit" : "figure",
    state.survey.folder &&
      el(
        "button.chip",
        { onclick: enlarge, ariaLabel: `Enlarge ${title}` },
        picture(contact, look),
      ),
    el("figcaption", el("span", el("b", verdict), title), el("small", where)),
  );
}

function tell(text, failed = false) {
  parts.saved.textContent = text;
  parts.saved.classList.toggle("failed", failed);
}

let queue = Promise.resolve();

/** Sends a verdict, with any unsaved remarks. Changes go one at a time, so the last one stands. */
function review(id, status) {
  queue = queue.then(async () => {
    const remarks = drafts.get(id);
    if (remarks === undefined && !status) return;
    tell("Saving…");
    try {
      const { version } = await post("reviews", { id, remarks, status });
      if (drafts.get(id) === remarks) drafts.delete(id);
      if (remarks !== undefined && state.detail?.id === id) state.detail.remarks = remarks;
      tell("Saved");
      set({ version });
    } catch (error) {
      tell(`Not saved: ${error.status ? error.message : "no connection to the station."}`, true);
    }
  });
}

/** Pressing the verdict that stands takes it back. */
function verdictButton([id, status, pressed]) {
  const words = { confirmed: ["Confirm", "✓ Confirmed"], rejected: ["Reject", "✕ Rejected"] };
  const onclick = () => review(id, pressed ? "unreviewed" : status);
  return el(`button.${status}`, { ariaPressed: pressed, onclick }, words[status][Number(pressed)]);
}

function drawFacts(contact) {
  const { second_look: again } = contact;
  const measured = (name, ...metres) => metres[0] != null && [name, length(...metres)];
  const shown = state.survey.folder && contact.looks.length > 0;
  fill(
    parts.facts,
    shown && el("p.hint", `Pictures are ${length(contact.chip_m)} square. Shadows fall right.`),
    el(
      "dl.facts",
      facts([
        measured("Size", contact.length_m, contact.width_m),
        measured("Height from shadow", contact.height_m),
        measured("Sonar above bottom", contact.altitude_m),
        ["Mean confidence", percent(contact.confidence)],
        ["Decimal degrees", `${contact.latitude.toFixed(6)}, ${contact.longitude.toFixed(6)}`],
        ["Id and waypoint", `${contact.id}, ${contact.waypoint}`],
      ]),
    ),
    again &&
      el(
        "button.advice",
        { onclick: () => show(line(again.positions)) },
        el("b", "Worth a second look. "),
        `Run the magenta line, heading ${bearing(again.heading_deg)} for ${length(again.length_m)}, to see it from a new side.`,
      ),
  );
}

/** The best unreviewed contact below this one, or else the best of all. */
function nextToReview() {
  const at = state.contacts.findIndex((contact) => contact.id === state.selected);
  const onward = [...state.contacts.slice(at + 1), ...state.contacts.slice(0, Math.max(at, 0))];
  return onward.find((contact) => contact.status === "unreviewed");
}

function draw() {
  const contact = state.detail;
  if (!contact) return;
  const { id, chip_m: chipM } = contact;
  fill(
    parts.head,
    el("h2", rankBadge(contact), contact.name, !state.survey.folder && statusTag(contact)),
    el(
      "p.position",
      contact.position.map((half) => el("span", half)),
    ),
    el("p.summary", `${contact.seen_in}. Probably within ${length(contact.radius_m)}.`),
  );
  const numberOf = (look) => state.tracks.findIndex((track) => track.id === look.pass_id) + 1;
  const looks = contact.looks.map((look) => [{ id, chip_m: chipM }, look, numberOf(look)]);
  reconcile(parts.looks, looks, lookCard);
  drawFacts(contact);
  const verdicts = ["confirmed", "rejected"].map((status) => [
    id,
    status,
    contact.status === status,
  ]);
  reconcile(parts.buttons, verdicts, verdictButton);
  const remarks = drafts.get(id) ?? contact.remarks;
  if (parts.remarks.value !== remarks) parts.remarks.value = remarks;
}

export function startDetail() {
  const back = el("button", { onclick: () => set({ selected: null }) }, "‹ All contacts");
  const next = el(
    "button",
    { onclick: () => set({ selected: nextToReview().id }) },
    "Next to review ›",
  );
  watch(["contacts", "selected"], () => (next.hidden = !nextToReview()));
  const body = el("div", parts.head, parts.looks, parts.facts);
  const form = el("div.review", parts.buttons, parts.remarks, parts.saved);
  const gone = el("p.empty", { hidden: true });
  fill($("detail"), el("div.steps", back, next), gone, body, form);

  parts.buttons.hidden = parts.remarks.readOnly = !state.survey.folder;
  parts.remarks.maxLength = state.survey.max_remarks;
  parts.remarks.oninput = () => drafts.set(state.detail.id, parts.remarks.value);
  // Leaving the field saves it, and so does a pause: a tablet may be put down mid-sentence.
  const save = () => drafts.forEach((_, id) => review(id));
  let pause = null;
  parts.remarks.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(save, PAUSE_MS);
  });
  parts.remarks.onblur = save;
  setInterval(() => parts.saved.matches(".failed") && save(), RETRY_MS);
  addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

  const refresh = loader(async () => {
    const id = state.selected;
    const detail = id && (await get("contact", { id, passes: state.passes }));
    if (id !== state.selected) return;
    if (detail && id !== state.detail?.id) reveal(point(detail.latitude, detail.longitude));
    set({ detail });
    gone.hidden = Boolean(detail);
    gone.textContent = state.passes
      ? "This contact had not been found by this pass."
      : "Later passes have removed this contact, or joined it to another.";
  });
  watch(["selected"], () => {
    set({ detail: null });
    gone.hidden = true;
    if (!drafts.size) tell("");
    $("detail").scrollTop = 0;
  });
  watch(["detail", "passes"], () => {
    body.hidden = !state.detail;
    form.hidden = !state.detail || Boolean(state.passes); // the past cannot be reviewed
  });
  watch(["selected", "version", "passes"], refresh);
  watch(["detail", "tracks", "units"], draw);
}
