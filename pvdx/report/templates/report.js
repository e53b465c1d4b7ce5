"use strict";
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const filters = byId("filters");
const modules = [...byId("modules").children];
const corrections = new Map();
let page = 0;

function matches() {
  const { text, ...choices } = Object.fromEntries(new FormData(filters));
  const wanted = Object.entries(choices).filter(([, value]) => value);
  return ({ dataset }) =>
    wanted.every(([name, value]) => dataset[name].split("\n").includes(value)) &&
    dataset.text.toLowerCase().includes(text.trim().toLowerCase());
}

function show(number) {
  const found = modules.filter(matches());
  const pages = Math.max(1, Math.ceil(found.length / PAGE));
  page = number;
  // The template escaped every value in this markup.
  byId("shown").innerHTML = found.slice(page * PAGE, (page + 1) * PAGE).map((m) => m.textContent).join("");
  byId("shown").querySelectorAll(".verdict").forEach(offerCorrection);
  byId("count").value = `${found.length.toLocaleString("en")} of ${modules.length.toLocaleString("en")}`;
  byId("page").textContent = `Page ${page + 1} of ${pages}`;
  byId("pages").hidden = pages === 1;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pages - 1;
}

function turnTo(number) {
  show(number);
  document.querySelector(".part").scrollIntoView();
}

function offerCorrection(verdict) {
  const { file, cell } = verdict.dataset;
  const key = JSON.stringify([file, cell]);
  const choice = verdict.appendChild(byId("relabel").content.firstElementChild.cloneNode(true));
  choice.value = corrections.get(key)?.at(-1) ?? "";
  choice.onchange = () => {
    if (choice.value) corrections.set(key, [file, cell, choice.value]);
    else corrections.delete(key);
    byId("save").hidden = !corrections.size;
    byId("save").textContent = `Save corrections (${corrections.size})`;
  };
}

function saveCorrections() {
  const quoted = (text) => `"${text.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const lines = ["file,cell,label,reviewer,note", ...[...corrections.values()].map((row) => row.map(quoted).join())];
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n")], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "corrections.csv" }).click();
}

filters.hidden = false;
filters.oninput = () => show(0);
filters.onsubmit = () => false;
byId("previous").onclick = () => turnTo(page - 1);
byId("next").onclick = () => turnTo(page + 1);
byId("shown").onclick = ({ target }) => target.closest(".pictures")?.classList.toggle("large");
byId("save").onclick = saveCorrections;
for (const button of document.querySelectorAll("[data-filter]")) {
  button.onclick = () => {
    filters.reset();
    filters.elements[button.dataset.filter].value = button.value;
    turnTo(0);
  };
}
show(0);
