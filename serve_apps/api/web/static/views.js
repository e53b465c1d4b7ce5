// From findings to elements. Text is only ever set as text.

const MEDIA = { el: "EL", ir: "Thermal", rgb: "Visible", iv: "I-V" };
const percent = (share) => `${(100 * share).toFixed(share > 0.1 ? 0 : 1)}%`;
const words = (label) => label?.replaceAll("_", " ");
const cellName = (cell) => `r${cell.row + 1}c${cell.column + 1}`;

export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const reviewBadge = (judged) =>
  judged.needs_review && element("span", { class: "badge review" }, "needs review");

export class Views {
  constructor(inspection, colours) {
    this.inspection = inspection;
    this.colours = new Map(Object.entries(colours));
  }

  tint(label) {
    return `--colour: ${this.colours.get(label) ?? (label ? "var(--good)" : "var(--muted)")};`;
  }

  verdict() {
    const { module } = this.inspection;
    const { level, reasons, notes } = module.severity;
    return [
      element("h2", {}, module.labels.map(words).join(", ") || "Not judged"),
      element("span", { class: `badge ${level}` }, `severity: ${level}`),
      reviewBadge(module),
      element("p", { class: "muted" }, reasons[0]?.measured ?? notes[0]),
    ].filter(Boolean);
  }

  legend() {
    const labels = this.inspection.findings.flatMap((finding) => finding.labels);
    const hasDoubts = this.inspection.findings.some((f) => f.cells.some((c) => c.needs_review));
    return [...new Set(labels)]
      .filter((label) => this.colours.has(label))
      .map((label) => element("li", { style: this.tint(label) }, words(label)))
      .concat(hasDoubts ? element("li", { class: "doubt" }, "needs review") : []);
  }

  // The file's picture or one cell's, with its masks as a layer that can be hidden.
  frame(finding, cell, ...above) {
    const preview = this.inspection.previews.find(
      (each) => each.file === finding.file && each.cell === (cell ? cellName(cell) : null),
    );
    if (!preview) return null;
    const overlay =
      preview.overlay && element("img", { src: preview.overlay, class: "overlay", alt: "Masks" });
    const image = element("img", { src: preview.image, alt: finding.file });
    return element("div", { class: "frame" }, image, overlay, above);
  }

  figure(finding, first, select) {
    if (finding.error) return element("p", { class: "error wide" }, finding.error);
    const alignment = this.inspection.module.alignments.find((a) => a.file === finding.file);
    const facts = [
      finding.cells.length && `${finding.grid.join(" × ")} cells`,
      finding.masks.length && `${finding.masks.length} mask${finding.masks.length > 1 ? "s" : ""}`,
      alignment && (alignment.status === "ok" ? "aligned" : "could not be aligned"),
      finding.curve && `${finding.curve.pmp?.toFixed(1) ?? "unknown"} W at the maximum power point`,
      ...finding.quality,
    ];
    const caption = element("small", {}, [finding.file, ...facts.filter(Boolean)].join(" · "));
    const isWide = first && finding.cells.length && finding.size[0] >= finding.size[1];
    return element(
      "figure",
      { class: isWide ? "wide" : "" },
      this.frame(finding, null, this.map(finding, select)),
      element("figcaption", {}, element("b", {}, `${MEDIA[finding.modality]} `), caption),
    );
  }

  // One button over each cell, or one over the whole of a picture that was not cut.
  map(finding, select) {
    const [rows, columns] = finding.cells.length ? finding.grid : [1, 1];
    const buttons = (finding.cells.length ? finding.cells : [null]).map((cell) => {
      const judged = cell ?? finding;
      const marks = [this.colours.has(judged.label) && "defect", judged.needs_review && "review"];
      const button = element("button", {
        title: `${cell ? cellName(cell) : finding.file}: ${words(judged.label) ?? "not judged"}`,
        class: cell?.label ? marks.filter(Boolean).join(" ") : "",
        style: `${this.tint(judged.label)} grid-area: ${cell?.row + 1 || 1}/${cell?.column + 1 || 1}`,
      });
      button.onclick = () => select(button, this.detail(finding, cell));
      // A file has the judgement of its worst cell.
      const judgement = ({ label, probabilities }) => JSON.stringify([label, probabilities]);
      if (judged.label && judgement(judged) === judgement(finding)) button.dataset.worst = "";
      return button;
    });
    return element("div", { class: "map", style: `--rows: ${rows}; --columns: ${columns}` }, buttons);
  }

  detail(finding, cell) {
    const judged = cell ?? finding;
    const place = [MEDIA[finding.modality], cell && `row ${cell.row + 1}, column ${cell.column + 1}`];
    const bars = Object.entries(judged.probabilities)
      .sort((a, b) => b[1] - a[1])
      .slice(0, 5)
      .map(([label, share]) =>
        element(
          "div",
          { class: "bar", style: `${this.tint(label)} --share: ${100 * share}%` },
          element("span", {}, words(label)),
          element("b", {}, percent(share)),
          element("i", {}),
        ),
      );
    const decided = judged.decided_by && element("small", {}, `Decided by: ${judged.decided_by}`);
    return [
      element(
        "div",
        { class: "heading" },
        element("h2", {}, words(judged.label) ?? "Not judged"),
        element("span", { class: "muted" }, place.filter(Boolean).join(", ")),
        reviewBadge(judged),
      ),
      element(
        "div",
        { class: "overview" },
        this.frame(finding, cell),
        element("div", {}, bars.length && element("h3", {}, "Probabilities"), bars, decided),
      ),
      ...judged.notes.map((note) => element("p", { class: "note" }, note)),
      ...(judged.diagnosis ? account(judged.diagnosis) : []),
    ];
  }
}

function account({ evidence, cause, action, steps }) {
  const rows = Object.entries({ Evidence: evidence, Cause: cause, Action: action });
  return [
    element("h3", {}, "Diagnosis"),
    element("dl", {}, rows.flatMap(([term, text]) => [element("dt", {}, term), element("dd", {}, text)])),
    element("h3", {}, "Reasoning"),
    element("ol", {}, steps.map((step) => element("li", {}, step))),
  ];
}
