// The page's state: choosing files, one running inspection, and the chosen cell.

import { fetchCatalogue, inspect } from "./api.js";
import { Views, element } from "./views.js";

const part = (id) => document.getElementById(id);
const inputs = [...document.querySelectorAll(".slot input")];
const key = () => part("key")?.value.trim();
let running = null;

function show(...ids) {
  for (const id of ["welcome", "problem", "verdict", "results", "images"]) {
    part(id).hidden = !ids.includes(id);
  }
}

function complain(error) {
  part("problem").textContent = error.message;
  show("problem");
}

async function listModels() {
  const catalogue = await fetchCatalogue(key());
  part("models").replaceChildren(
    ...Object.entries(catalogue.models).map(([name, card]) => {
      const title = `${card.base_model}, trained on ${card.provenance} data. ${card.credit}`;
      return element("li", { title }, name, element("code", {}, card.version));
    }),
  );
  return catalogue;
}

function showFiles() {
  for (const input of inputs) {
    const slot = input.parentElement;
    slot.classList.remove("over");
    slot.classList.toggle("filled", input.files.length > 0);
    slot.querySelector("small").textContent = input.files[0]?.name ?? "";
  }
  part("run").textContent = running ? "Stop" : "Inspect";
  part("run").disabled = !running && !inputs.some((input) => input.files.length);
}

function showWaiting() {
  part("verdict").className = "busy";
  part("verdict").style = "";
  part("verdict").replaceChildren(
    element("h2", {}, "Inspecting"),
    element("p", { class: "muted" }, "A model that was idle takes a while to start."),
  );
  part("detail").replaceChildren(element("h2", {}, "Reasoning as it arrives"));
  show("verdict");
}

function showText({ file, cell, text }, drafts) {
  const place = cell ? `${file}, ${cell}` : file;
  if (!drafts.has(place)) {
    drafts.set(place, { text: "", node: element("pre", {}) });
    part("detail").append(element("div", {}, element("h3", {}, place), drafts.get(place).node));
    show("verdict", "results");
  }
  const draft = drafts.get(place);
  draft.text += text;
  draft.node.textContent = draft.text.replace(/<\/?(think|answer)>\n?/g, "");
}

function select(button, detail) {
  document.querySelector("[aria-pressed]")?.removeAttribute("aria-pressed");
  button.setAttribute("aria-pressed", true);
  part("detail").replaceChildren(...detail);
}

function showResult(inspection, colours) {
  const views = new Views(inspection, colours);
  part("verdict").className = "";
  part("verdict").style = views.tint(inspection.module.label);
  part("verdict").replaceChildren(...views.verdict());
  part("legend").replaceChildren(...views.legend());
  part("figures").replaceChildren(
    ...inspection.findings.map((finding, index) => views.figure(finding, index === 0, select)),
  );
  part("detail").replaceChildren(element("p", { class: "muted" }, "No image to show."));
  (document.querySelector("[data-worst]") ?? document.querySelector(".map button"))?.click();
  show("verdict", "results", "images");
}

async function run(signal) {
  const form = new FormData();
  for (const input of inputs) if (input.files.length) form.set(input.name, input.files[0]);
  const drafts = new Map();
  showWaiting();
  for await (const [name, data] of inspect(form, key(), signal)) {
    if (name === "text") showText(data, drafts);
    if (name === "error") throw new Error(data.detail);
    if (name === "result") return showResult(data, (await listModels()).colours);
    if (name === "restart") {
      drafts.clear();
      showWaiting();
    }
  }
  throw new Error("The connection ended before the result came. Try again.");
}

part("files").onsubmit = async (event) => {
  event.preventDefault();
  if (running) return running.abort();
  running = new AbortController();
  showFiles();
  try {
    await run(running.signal);
  } catch (error) {
    if (running.signal.aborted) show("welcome");
    else complain(error);
  }
  running = null;
  showFiles();
};

part("files").onreset = () => {
  running?.abort();
  show("welcome");
  setTimeout(showFiles); // the inputs empty only after this event
};

// Each input covers its slot, so the browser itself takes the dropped file.
for (const input of inputs) {
  input.onchange = showFiles;
  input.ondragenter = () => input.parentElement.classList.add("over");
  input.ondragleave = showFiles;
}
// Anywhere else, a dropped file would replace the page.
window.ondragover = window.ondrop = (event) => inputs.includes(event.target);

if (part("key")) part("key").onchange = () => listModels().then(() => show("welcome"), complain);
else listModels().catch(complain);
showFiles();
