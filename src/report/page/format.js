"use strict";
// The data, and helpers for text and elements. Names only ever reach the page as text nodes.

const byId = (id) => document.getElementById(id);
const profile = JSON.parse(byId("profile").textContent);
const view = JSON.parse(byId("view").textContent);
const timed = profile.runs > 0; // A memory plan's page has no times.

const kernels = profile.rows.map((row, index) => ({
  ...row,
  index,
  label: view.labels[index],
  module: view.modules[index],
  block: view.blocks[index],
}));
const ranKernels = kernels.filter((row) => row.calls > 0);

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), 0);
const peakKernel = ranKernels.reduce(
  (peak, row) => (row.live_bytes > (peak?.live_bytes ?? 0) ? row : peak),
  null,
);

// A decoder has two phases. Any other profile is one, with no name.
const phases = (profile.phases ?? [{ name: "", total_us: profile.total_us }]).map((phase) => {
  const rows = kernels.filter((row) => row.phase === phase.name);
  return { ...phase, wholeUs: profile.isolated ? sum(rows, (row) => row.time_us) : phase.total_us };
});
const shareOf = (row) =>
  row.time_us / (phases.find((phase) => phase.name === row.phase) ?? phases[0]).wholeUs;

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

function threeDigits(value) {
  return value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

function formatTime(us) {
  if (us < 0.9995) return `${(us * 1e3).toFixed(0)} ns`;
  if (us < 999.5) return `${threeDigits(us)} µs`;
  return us < 999.5e3 ? `${threeDigits(us / 1e3)} ms` : `${threeDigits(us / 1e6)} s`;
}

function formatBytes(bytes) {
  if (bytes < 1024) return `${Math.round(bytes)} B`;
  const unit = Math.min(Math.floor(Math.log2(bytes) / 10), 4);
  return `${threeDigits(bytes / 1024 ** unit)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
const formatCount = (count) => count.toLocaleString("en-US", { maximumFractionDigits: 2 });
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const shapeText = (row) => (row.output_dtype ? row.output_shape.join("×") || "scalar" : "");

// The costliest kinds of kernel get a colour each, the same in every chart. Kernels that serve any
// operator go by the operator.
const PALETTE = ["#3f72de", "#e08a1e", "#2a9d78", "#b558c4", "#d9566a", "#1fa2c0", "#8d8f24"];
const OTHER_COLOR = "#8792a6";
const kindOf = (row) => (row?.kernel?.includes(".") ? row.kernel : row?.op || row?.kernel);
const kindColors = new Map(
  [...groupBy(ranKernels, kindOf)]
    .map(([kind, rows]) => [kind, sum(rows, (row) => (timed ? row.time_us : row.io_bytes))])
    .sort((a, b) => b[1] - a[1])
    .slice(0, PALETTE.length)
    .map(([kind], rank) => [kind, PALETTE[rank]]),
);
const colorOf = (row) => kindColors.get(kindOf(row)) ?? OTHER_COLOR;

function fill(node, parent, attributes, text) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text !== undefined) node.textContent = text;
  return parent.appendChild(node);
}

function addElement(parent, tag, attributes = {}, text) {
  return fill(document.createElement(tag), parent, attributes, text);
}

function addShape(parent, tag, attributes = {}, text) {
  return fill(document.createElementNS(parent.namespaceURI, tag), parent, attributes, text);
}

function addSwatch(parent, color) {
  addElement(parent, "span", { class: "swatch", style: `background: ${color}` });
}

// `lines` is called when the pointer arrives, so that thousands of marks cost little.
function addTooltip(node, lines) {
  const tooltip = byId("tooltip");
  node.addEventListener("pointermove", (event) => {
    tooltip.replaceChildren();
    for (const line of lines().filter(Boolean)) addElement(tooltip, "div", {}, line);
    tooltip.hidden = false;
    const left = Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20);
    const below = event.clientY + 16 + tooltip.offsetHeight < innerHeight;
    tooltip.style.left = `${Math.max(left, 0)}px`;
    tooltip.style.top = `${event.clientY + (below ? 16 : -tooltip.offsetHeight - 8)}px`;
  });
  node.addEventListener("pointerleave", () => (tooltip.hidden = true));
}

function describeRow(row) {
  const others = row.layers.filter((layer) => layer !== row.name);
  const more = others.length > 6 ? ` and ${others.length - 6} more` : "";
  return [
    row.name,
    [row.kernel, row.compute_dtype, shapeText(row)].filter(Boolean).join(" · "),
    timed && `${formatTime(row.time_us)}, ${formatPercent(shareOf(row))} of the ${row.phase || "time"}`,
    row.bound && `${row.roofline_percent.toFixed(0)}% of the ${row.bound} ceiling`,
    row.cause && `Inserted: ${row.cause}`,
    others.length > 0 && `With ${others.slice(0, 6).join(", ")}${more}`,
  ];
}

