// The table: grouping, sorting and searching.

const MERGINGS = {
  sum: (rows, value) => sum(rows, (row) => value(row) ?? 0),
  largest: (rows, value) => largest(rows, (row) => value(row) ?? 0),
  agreed: (rows, value) =>
    rows.every((row) => value(row) === value(rows[0])) ? value(rows[0]) : undefined,
  none: () => undefined,
};

// The fields behind the columns that are drawn here, and then the plain columns.
const MERGED_FIELDS = [
  ...["calls", "time_us", "flops"].map((name) => ({ name, merging: "sum" })),
  ...["floor_us", "memory_floor_us"].map((name) => ({ name, merging: "sum" })),
  ...["op", "kernel", "phase"].map((name) => ({ name, merging: "agreed" })),
  { name: "live_bytes", merging: "largest" },
  ...view.columns,
];

function mergeRows(name, rows) {
  const merged = { name, label: name, layers: rows.flatMap((row) => row.layers) };
  for (const { name: field, merging } of MERGED_FIELDS) {
    merged[field] = MERGINGS[merging](rows, (row) => row[field]);
  }
  merged.counters = {};
  for (const [counter, count] of Object.entries(rows[0].counters ?? {})) {
    const counted = typeof count === "number";
    merged.counters[counter] = counted ? sum(rows, (row) => row.counters[counter]) : count;
  }
  return merged;
}

const mergeBy = (key) =>
  [...groupBy(ranKernels, (row) => row.phase).values()].flatMap((ofPhase) =>
    [...groupBy(ofPhase, key)].map(([name, rows]) => mergeRows(name, rows)),
  );
const withLabels = (rows) =>
  rows.filter((row) => row.calls > 0).map((row) => ({ ...row, label: row.name }));

const GROUPINGS = {
  kernel: { title: "Kernel", rows: ranKernels },
  op: { title: "Operator", rows: mergeBy((row) => row.op) },
  module: { title: "Module", rows: mergeBy((row) => row.module) },
  block: { title: "Block", rows: mergeBy((row) => row.block) },
  function: { title: "Function", rows: withLabels(profile.functions) },
  instruction: { title: "Instruction", rows: withLabels(profile.instructions) },
};

const tableState = { by: "kernel", phase: phases.at(-1), column: null, descending: false };
const rowsOfPhase = (by) => GROUPINGS[by].rows.filter((row) => row.phase === tableState.phase.name);

function drawName(cell, row) {
  cell.className = "name";
  addSwatch(cell, colorOf(row));
  cell.append(row.label);
  if (tableState.by === "kernel" && row.layers.length > 1) {
    addElement(cell, "span", { class: "quiet" }, ` +${row.layers.length - 1}`);
  }
  addTooltip(cell, () => describeRow(row));
}

function drawShare(cell, row, shown) {
  cell.append(formatPercent(shareOf(row)));
  const width = (100 * row.time_us) / shown.slowestUs;
  const track = addElement(cell, "span", { class: "track" });
  addElement(track, "span", { style: `width: ${width}%; background: ${colorOf(row)}` });
}

function drawLiveBytes(cell, row, shown) {
  cell.textContent = (row === shown.peak ? "peak " : "") + formatBytes(row.live_bytes);
  cell.classList.toggle("peak", row === shown.peak);
}

const perKernel = (value) => (row) => (tableState.by === "kernel" ? value(row) : undefined);
const orNothing = (value) => value || undefined;
const repeats = ranKernels.some((row) => row.calls !== 1);
const onDevice = ranKernels.some((row) => row.device !== "cpu");

const isTime = (column) => column.name.endsWith("_us");

// One of the profile's titled columns, formatted by the unit in its name.
function plainColumn({ name, title, spare }) {
  const words = kernels.some((row) => typeof row[name] === "string");
  const units = { _us: formatTime, _bytes: formatBytes, _percent: (x) => formatPercent(x / 100) };
  const unit = Object.keys(units).find((ending) => name.endsWith(ending));
  const text = units[unit] ?? (words ? String : formatCount);
  return { title, value: (row) => orNothing(row[name]), text, words, spare };
}

// A column has the value that it sorts by, and either `text` to format that or `draw` to fill the
// cell. One without any value is left out, and so is a spare one in a narrow window.
const COLUMNS = [
  { title: "#", value: (row) => orNothing(row.index + 1), text: String, ascending: true },
  { title: "Name", value: (row) => row.label, draw: drawName, words: true },
  {
    title: "Calls",
    value: (row) => (repeats || tableState.by !== "kernel" ? row.calls : undefined),
    text: formatCount,
  },
  { title: "Time", value: (row) => (timed ? row.time_us : undefined), text: formatTime },
  { title: "Share", value: (row) => (timed ? row.time_us : undefined), draw: drawShare },
  ...view.columns.filter(isTime).map(plainColumn),
  { title: "±95%", value: (row) => orNothing(row.ci95_us / row.time_us), text: formatPercent },
  { title: "Median", value: (row) => row.median_us, text: formatTime, spare: true },
  { title: "p90", value: (row) => row.p90_us, text: formatTime },
  { title: "Output", value: perKernel(shapeText), text: String, words: true },
  { title: "Kernel", value: perKernel((row) => row.kernel), text: String, words: true },
  { title: "Device", value: (row) => orNothing(onDevice && row.device), text: String, words: true },
  { title: "On device", value: (row) => row.device_time_us, text: formatTime },
  {
    title: "GFLOP/s",
    value: (row) => orNothing(row.flops / row.time_us / 1e3),
    text: threeDigits,
    spare: true,
  },
  { title: "Roofline", value: (row) => orNothing(row.floor_us / row.time_us), text: formatPercent },
  {
    title: "Bandwidth",
    value: (row) => orNothing(row.phase && row.memory_floor_us / row.time_us),
    text: formatPercent,
  },
  ...view.columns.filter((column) => !isTime(column)).map(plainColumn),
  { title: "Live", value: (row) => orNothing(row.live_bytes), draw: drawLiveBytes },
  ...Object.keys(kernels[0]?.counters ?? {}).map((counter) => ({
    title: counter.replace("_", " "),
    value: (row) => (tableState.by === "instruction" ? undefined : row.counters[counter]),
    text: (count) => (typeof count === "number" ? formatCount(count) : count),
  })),
];

const columnClass = (column) => `${column.words ? "" : "number"} ${column.spare ? "spare" : ""}`;

function matchingRows() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const rows = rowsOfPhase(tableState.by).filter((row) => {
    const text = [row.name, row.op, row.kernel, ...row.layers].join("\n").toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const { column, descending } = tableState;
  if (column === null) return rows;
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = column.words
    ? (a, b) => collator.compare(column.value(a) ?? "", column.value(b) ?? "")
    : (a, b) => (column.value(a) ?? 0) - (column.value(b) ?? 0);
  return rows.sort((a, b) => (descending ? compare(b, a) : compare(a, b)));
}

function drawTitles(columns) {
  const line = addElement(byId("table").tHead, "tr");
  for (const column of columns) {
    const cell = addElement(line, "th", { class: columnClass(column), tabindex: 0 }, column.title);
    const sorted = column === tableState.column;
    if (sorted) cell.setAttribute("aria-sort", tableState.descending ? "descending" : "ascending");
    cell.addEventListener("keydown", (event) => event.key === "Enter" && cell.click());
    cell.addEventListener("click", () => {
      tableState.descending = sorted ? !tableState.descending : !column.words && !column.ascending;
      tableState.column = column;
      drawTable();
    });
  }
}

function drawTotals(columns, rows, all) {
  const timeOf = (some) => sum(some, (row) => row.time_us);
  const { wholeUs, total_us } = tableState.phase;
  const totals = [];
  if (rows.length < all.length) {
    totals.push([`${rows.length} of ${all.length} match`, timeOf(rows)]);
  }
  if (timed && profile.isolated) totals.push(["Sum of rows", timeOf(all)]);
  if (timed && !profile.isolated) totals.push(["Overhead", Math.max(wholeUs - timeOf(all), 0)]);
  if (timed) totals.push(["Total", total_us]);
  for (const [name, us] of totals) {
    const line = addElement(byId("table").tFoot, "tr");
    const texts = { Name: name, Time: formatTime(us), Share: formatPercent(us / wholeUs) };
    for (const column of columns) {
      const cell = addElement(line, "td", { class: columnClass(column) }, texts[column.title]);
      if (column.title === "Share") addElement(cell, "span", { class: "track" });
    }
  }
}

function drawTable() {
  const table = byId("table");
  for (const part of table.children) part.replaceChildren();
  for (const button of byId("groupings").children) {
    button.setAttribute("aria-pressed", button.dataset.by === tableState.by);
  }
  for (const button of byId("phases").children) {
    button.setAttribute("aria-pressed", button.dataset.phase === tableState.phase.name);
  }
  const all = rowsOfPhase(tableState.by);
  const columns = COLUMNS.filter((column) => all.some((row) => column.value(row) !== undefined));
  const peakBytes = largest(all, (row) => row.live_bytes);
  const shown = {
    slowestUs: largest(all, (row) => row.time_us),
    peak: all.find((row) => row.live_bytes === peakBytes),
  };
  const rows = matchingRows();
  drawTitles(columns);
  for (const row of rows) {
    const line = addElement(table.tBodies[0], "tr", { "data-index": row.index ?? "" });
    for (const column of columns) {
      const cell = addElement(line, "td", { class: columnClass(column) });
      if (column.value(row) === undefined) continue;
      if (column.draw) column.draw(cell, row, shown);
      else cell.textContent = column.text(column.value(row));
    }
  }
  drawTotals(columns, rows, all);
}

// Brings a kernel's row into view, after a click on its mark in a chart.
function revealKernel(row) {
  tableState.by = "kernel";
  tableState.phase = phases.find((phase) => phase.name === row.phase) ?? tableState.phase;
  byId("search").value = "";
  drawTable();
  const line = byId("table").querySelector(`tr[data-index="${row.index}"]`);
  line?.classList.add("chosen");
  line?.scrollIntoView({ block: "center" });
}

function setUpTable() {
  for (const phase of profile.phases ? phases : []) {
    const title = phase.name === "prefill" ? "The whole prompt" : "One token";
    const button = addElement(byId("phases"), "button", { "data-phase": phase.name }, title);
    button.addEventListener("click", () => {
      tableState.phase = phase;
      drawTable();
    });
  }
  for (const [by, grouping] of Object.entries(GROUPINGS)) {
    if (rowsOfPhase(by).length < 2 && by !== "kernel") continue;
    if (by === view.by) tableState.by = by;
    const button = addElement(byId("groupings"), "button", { "data-by": by }, grouping.title);
    button.addEventListener("click", () => {
      tableState.by = by;
      drawTable();
    });
  }
  byId("search").addEventListener("input", drawTable);
  drawTable();
}

