// "Dive first": the ranked list.

import { address, get, loader } from "./api.js";
import { $, el, reconcile } from "./dom.js";
import { set, state, watch } from "./state.js";
import { length, whole } from "./words.js";

const PAGE = 30;
const MAX_DOTS = 10;

export const chipAddress = (contact, look) =>
  address("api/chip", { id: contact.id, look: look.pass_id, passes: state.passes, of: look.stamp });

export const rankBadge = ({ rank, status }) =>
  el(`span.rank.${status}${rank === 1 ? ".first" : ""}`, rank);

export const statusTag = ({ status }) =>
  status !== "unreviewed" &&
  el(`span.tag.${status}`, status === "confirmed" ? "✓ Confirmed" : "✕ Rejected");

function dots({ passes_detected: seen, passes_looked: looked }) {
  if (looked > MAX_DOTS) return null;
  const each = Array.from({ length: looked }, (_, at) => el(at < seen ? "i.hit" : "i"));
  return el("span.dots", each);
}

function row(contact) {
  const size = contact.length_m != null && length(contact.length_m, contact.width_m);
  const chip = state.survey.folder && contact.cover;
  return el(
    "li",
    el(
      `button.row.${contact.status}`,
      { onclick: () => set({ selected: contact.id }) },
      rankBadge(contact),
      el(
        "span.about",
        el("span.title", el("b", contact.name), statusTag(contact)),
        el("span", dots(contact), contact.seen_in),
        el("span.quiet", [size, `within ${length(contact.radius_m)}`].filter(Boolean).join(" · ")),
        contact.remarks && el("span.remarks", contact.remarks),
      ),
      chip &&
        el("span.thumb", el("img", { src: chipAddress(contact, chip), alt: "", loading: "lazy" })),
    ),
  );
}

export function startContacts() {
  let limit = PAGE;
  const refresh = loader(async () => {
    const { contacts, total } = await get("contacts", { limit, passes: state.passes });
    set({ contacts });
    $("no-contacts").hidden = total > 0;
    $("more").hidden = total <= limit;
    $("more").textContent = `Show more (${whole(limit)} of ${whole(total)} are on the map)`;
  });
  $("more").onclick = () => {
    limit *= 2;
    refresh();
  };
  watch(["version", "passes"], refresh);
  watch(["contacts", "units"], () => reconcile($("list"), state.contacts, row));
  watch(["status"], () => reconcile($("notes"), state.status.notes, (note) => el("li", note)));
}
