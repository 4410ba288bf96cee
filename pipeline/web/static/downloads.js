// The Export dialog.

import { address, request } from "./api.js";
import { $, el, fill } from "./dom.js";
import { state } from "./state.js";

/** Fetches before saving, because a browser does not say why a plain download failed. */
export function downloadButton(file, title, use) {
  const about = el("span", { role: "status" }, use);
  const button = el("button.download", el("b", title), about);
  button.onclick = async () => {
    button.disabled = true;
    Object.assign(about, { className: "", textContent: "Preparing…" });
    try {
      const url = address(`export/${file}`, { units: state.units });
      const href = URL.createObjectURL(await (await request(url, { signal: null })).blob());
      el("a", { href, download: `${state.survey.name}-${file}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      about.textContent = use;
    } catch (error) {
      Object.assign(about, { className: "failed", textContent: error.message });
    }
    button.disabled = false;
  };
  return button;
}

export function startDownloads() {
  const offered = state.survey.downloads;
  fill(
    $("downloads"),
    offered.map(({ file, title, use }) => downloadButton(file, title, use)),
  );
  $("open-exports").onclick = () => $("exports").showModal();
}
