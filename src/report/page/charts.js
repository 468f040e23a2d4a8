// The timeline, the roofline and the memory plan, drawn as SVG at the size that they are given.

const LEFT = 62;
const BOTTOM = 20;
const LANE_HEIGHT = 22;
const CHARACTER_WIDTH = 6.4;

function clearChart(id, height) {
  const svg = byId(id);
  svg.replaceChildren();
  svg.setAttribute("height", height);
  return { svg, right: Math.max(svg.clientWidth, 200) - 8, bottom: height - BOTTOM };
}

function linearScale(low, high, from, to) {
  return (value) => from + ((value - low) / (high - low || 1)) * (to - from);
}

function logScale(low, high, from, to) {
  const scale = linearScale(Math.log(low), Math.log(high), from, to);
  return (value) => scale(Math.log(value));
}

// Round values from `low` to `high`: about `count` of them, at decimal or binary steps.
function ticks(low, high, count, binary = false) {
  const rough = (high - low) / count;
  if (!(rough > 0)) return [low];
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = binary
    ? 2 ** Math.ceil(Math.log2(rough))
    : decade * [1, 2, 5, 10].find((factor) => decade * factor >= rough * 0.999);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function decades(low, high) {
  const first = Math.ceil(Math.log10(low));
  const count = Math.floor(Math.log10(high)) - first + 1;
  return Array.from({ length: count }, (_, i) => Number(`1e${first + i}`));
}

function drawXAxis(chart, values, x, format) {
  for (const value of values) {
    const at = x(value);
    addShape(chart.svg, "line", { class: "grid", x1: at, x2: at, y1: 0, y2: chart.bottom });
    if (at > chart.right - 20) continue;
    const place = { x: at, y: chart.bottom + 14, "text-anchor": "middle" };
    addShape(chart.svg, "text", place, format(value));
  }
}

function addYLabel(chart, y, text) {
  addShape(chart.svg, "text", { x: LEFT - 6, y: y + 4, "text-anchor": "end" }, text);
}

function drawYAxis(chart, values, y, format) {
  for (const value of values) {
    const at = y(value);
    addShape(chart.svg, "line", { class: "grid", x1: LEFT, x2: chart.right, y1: at, y2: at });
    addYLabel(chart, at, format(value));
  }
}

function addMark(chart, tag, attributes, row, lines) {
  const mark = addShape(chart.svg, tag, { class: "mark", fill: colorOf(row), ...attributes });
  // An edge would swallow a thin mark.
  if (!(attributes.width < 3 || attributes.height < 3)) mark.classList.add("edged");
  addTooltip(mark, lines);
  if (row) mark.addEventListener("click", () => revealKernel(row));
}

// `steps` are [x from which it holds, y], and the last holds until `end`.
function drawStepArea(chart, steps, end, base) {
  if (steps.length === 0) return;
  const path = steps.map(([x, y]) => `H${x}V${y}`).join("");
  const d = `M${steps[0][0]},${base}${path}H${end}V${base}`;
  addShape(chart.svg, "path", { class: "live", d });
}

// Gives each span a lane: the host's by depth of nesting, and then one for the device.
function placeSpans() {
  const open = [];
  const spans = profile.timeline.map((span) => {
    const end = span.start_us + span.duration_us;
    if (span.kind !== "call" && span.kind !== "function") return { ...span, end, lane: -1 };
    while (open.length > 0 && open.at(-1) <= span.start_us + 1e-6) open.pop();
    const lane = open.length;
    if (span.kind === "function") open.push(end);
    return { ...span, end, lane };
  });
  const hostLanes = largest(spans, (span) => span.lane) + 1;
  const hasDevice = spans.some((span) => span.lane < 0);
  for (const span of spans) if (span.lane < 0) span.lane = hostLanes;
  return { spans, hostLanes, hasDevice };
}

const timeline = placeSpans();
const wholeTimeline = [0, largest(timeline.spans, (span) => span.end)];
let timelineWindow = wholeTimeline;

function drawSpan(chart, span, x) {
  const left = Math.max(x(span.start_us), LEFT);
  const width = Math.max(Math.min(x(span.end), chart.right) - left, 0.5);
  const row = span.kind === "function" ? null : kernels[span.row];
  const label = row?.label ?? profile.functions[span.row].name;
  const y = span.lane * LANE_HEIGHT;
  const when = `This time: ${formatTime(span.duration_us)}, from ${formatTime(span.start_us)}`;
  const box = { x: left, y, width, height: LANE_HEIGHT - 2, rx: width > 6 ? 2 : 0 };
  addMark(chart, "rect", box, row, () => [...(row ? describeRow(row) : [label]), when]);
  const room = Math.floor((width - 8) / CHARACTER_WIDTH);
  if (room < 5) return;
  const text = label.length <= room ? label : `${label.slice(0, room - 1)}…`;
  addShape(chart.svg, "text", { class: "inside", x: left + 4, y: y + 14 }, text);
}

function drawTimeline() {
  const lanesHeight = (timeline.hostLanes + timeline.hasDevice) * LANE_HEIGHT;
  const chart = clearChart("timeline", lanesHeight + 62 + BOTTOM);
  const [from, to] = timelineWindow;
  const x = linearScale(from, to, LEFT, chart.right);
  const tickValues = ticks(from, to, chart.right / 110);
  const [unit, unitUs] = to >= 2e6 ? ["s", 1e6] : to >= 2e3 ? ["ms", 1e3] : ["µs", 1];
  drawXAxis(chart, tickValues, x, (us) => `${Number((us / unitUs).toPrecision(8))} ${unit}`);
  addYLabel(chart, LANE_HEIGHT / 2, "cpu");
  if (timeline.hasDevice) addYLabel(chart, lanesHeight - LANE_HEIGHT / 2, "opencl");

  const visible = timeline.spans.filter((span) => span.end >= from && span.start_us <= to);
  const drawnUntil = [];
  for (const span of visible) {
    if (x(span.end) < drawnUntil[span.lane] + 0.5) continue; // Within the last one's pixel.
    drawnUntil[span.lane] = x(span.end);
    drawSpan(chart, span, x);
  }

  const most = largest(timeline.spans, (span) => span.live_bytes);
  const y = linearScale(0, most, chart.bottom, lanesHeight + 10);
  const steps = visible
    .filter((span) => span.kind === "call")
    .map((span) => [Math.max(x(span.start_us), LEFT), y(span.live_bytes)]);
  drawStepArea(chart, steps, chart.right, chart.bottom);
  if (most > 0) addYLabel(chart, y(most), formatBytes(most));
  addYLabel(chart, chart.bottom - 6, "live");
}

// Dragging zooms in, and a double click zooms out.
function setUpTimelineZoom() {
  const svg = byId("timeline");
  const xOf = (event) => event.clientX - svg.getBoundingClientRect().left;
  let drag = null;
  svg.addEventListener("pointerdown", (event) => {
    const box = addShape(svg, "rect", { class: "selection", height: "100%" });
    drag = { start: xOf(event), box };
  });
  svg.addEventListener("pointermove", (event) => {
    drag?.box.setAttribute("x", Math.min(drag.start, xOf(event)));
    drag?.box.setAttribute("width", Math.abs(xOf(event) - drag.start));
  });
  addEventListener("pointerup", (event) => {
    if (drag === null) return;
    const timeAt = linearScale(LEFT, svg.clientWidth - 8, ...timelineWindow);
    const ends = [drag.start, xOf(event)].sort((a, b) => a - b);
    drag.box.remove();
    drag = null;
    const from = Math.max(timeAt(ends[0]), 0);
    if (ends[1] - ends[0] < 5 || timeAt(ends[1]) - from < 0.01) return;
    timelineWindow = [from, timeAt(ends[1])];
    drawTimeline();
  });
  svg.addEventListener("dblclick", () => {
    timelineWindow = wholeTimeline;
    drawTimeline();
  });
}

const rooflinePoints = ranKernels
  .filter((row) => row.flops > 0 && row.moved_bytes > 0 && row.floor_us > 0 && row.time_us > 0)
  .map((row) => ({
    row,
    intensity: row.flops / row.moved_bytes,
    rate: row.flops / row.time_us / 1e3,
  }))
  .sort((a, b) => b.row.time_us - a.row.time_us);

function drawRoofs(chart, peak, bandwidths, scales) {
  const { x, y, lowX, lowY } = scales;
  bandwidths.forEach(({ rate, size }, rank) => {
    const start = Math.max(lowX, lowY / rate);
    const d = `M${x(start)},${y(start * rate)}L${x(peak / rate)},${y(peak)}H${chart.right}`;
    addShape(chart.svg, "path", { class: rank === 0 ? "roof" : "roof lesser", d });
    const [left, base] = [x(start), y(start * rate)];
    const angle = (Math.atan2(y(peak) - base, x(peak / rate) - left) * 180) / Math.PI;
    const transform = `translate(${left},${base}) rotate(${angle})`;
    const place = { x: 12, y: rank === 0 ? -5 : 13, transform };
    addShape(chart.svg, "text", place, `${rate.toFixed(0)} GB/s at ${formatBytes(size)}`);
  });
}

function drawRoofline() {
  const chart = clearChart("roofline", 260);
  const { ceilings } = profile;
  const floatPeak = ceilings.float_ops_per_us / 1e3;
  const hasInt8 = rooflinePoints.some(({ row }) => row.compute_dtype.endsWith("int8"));
  const peak = hasInt8 ? ceilings.int8_ops_per_us / 1e3 : floatPeak;
  const bandwidths = [...new Set([ceilings.bandwidth[0], ceilings.bandwidth.at(-1)])].map(
    (level) => ({ rate: level.bytes_per_us / 1e3, size: level.working_set_bytes }),
  );
  const least = (value) => 1 / largest(rooflinePoints, (point) => 1 / value(point));
  const lowX = Math.min(least((point) => point.intensity) / 2, peak / bandwidths[0].rate / 8);
  const ridge = peak / bandwidths.at(-1).rate;
  const highX = 2 * Math.max(largest(rooflinePoints, (point) => point.intensity), 4 * ridge);
  const lowY = Math.min(least((point) => point.rate) / 2, peak / 20);
  const x = logScale(lowX, highX, LEFT, chart.right);
  const y = logScale(lowY, peak, chart.bottom, 26);
  drawXAxis(chart, decades(lowX, highX), x, String);
  drawYAxis(chart, decades(lowY, peak), y, String);
  addYLabel(chart, 6, "GFLOP/s");
  const rightAligned = (at) => ({ x: chart.right, y: at, "text-anchor": "end" });
  addShape(chart.svg, "text", rightAligned(chart.bottom - 5), "FLOPs per byte");
  drawRoofs(chart, peak, bandwidths, { x, y, lowX, lowY });
  if (hasInt8) {
    const d = `M${x(floatPeak / bandwidths[0].rate)},${y(floatPeak)}H${chart.right}`;
    addShape(chart.svg, "path", { class: "roof lesser", d });
    addShape(chart.svg, "text", rightAligned(y(peak) - 6), `int8 ${peak.toFixed(0)} GOP/s`);
  }
  addShape(chart.svg, "text", rightAligned(y(floatPeak) - 6), `${floatPeak.toFixed(0)} GFLOP/s`);

  const slowestUs = rooflinePoints[0].row.time_us;
  for (const { row, intensity, rate } of rooflinePoints) {
    const r = Math.max(9 * Math.sqrt(row.time_us / slowestUs), 2.5);
    addMark(chart, "circle", { cx: x(intensity), cy: y(rate), r }, row, () => describeRow(row));
  }
}

// One of a decoder's figures against the length of its context.
function drawContextCurve(id, field, format, binary) {
  const chart = clearChart(id, 180);
  const points = profile.by_context;
  const top = largest(points, (point) => point[field]);
  const x = linearScale(0, profile.context, LEFT, chart.right);
  const y = linearScale(0, top, chart.bottom, 10);
  drawXAxis(chart, ticks(0, profile.context, 6).filter(Number.isInteger), x, formatCount);
  drawYAxis(chart, ticks(0, top, 4, binary), y, format);
  const d = `M${points.map((point) => `${x(point.context)},${y(point[field])}`).join("L")}`;
  addShape(chart.svg, "path", { class: "curve", d });
  for (const point of points) {
    const place = { cx: x(point.context), cy: y(point[field]), r: 4, fill: PALETTE[0] };
    addMark(chart, "circle", place, null, () => [plural(point.context, "token"), format(point[field])]);
  }
}

function liveBytesAsBuffer({ name, live_bytes }, step) {
  return { name, lower: step, upper: step + 1, size_bytes: live_bytes, offset_bytes: 0 };
}

// Buffers at their offsets. Without a plan, the measured live bytes stand in.
function drawMemory() {
  const chart = clearChart("memory", timed ? 260 : 420);
  const planned = profile.buffers.length > 0;
  const rows = planned ? kernels : ranKernels.filter((row) => row.phase === phases[0].name);
  const top = Math.max(planned ? profile.arena_bytes : profile.peak_bytes, 1);
  const x = linearScale(0, rows.length, LEFT, chart.right);
  const y = linearScale(0, top, chart.bottom, 18);
  const whole = ticks(0, rows.length, 8).filter((step) => Number.isInteger(step) && step > 0);
  drawXAxis(chart, whole, (step) => x(step - 0.5), (step) => `#${rows[step - 1].index + 1}`);
  drawYAxis(chart, ticks(0, top, 6, true), y, formatBytes);

  for (const buffer of planned ? profile.buffers : rows.map(liveBytesAsBuffer)) {
    const end = buffer.offset_bytes + buffer.size_bytes;
    const box = {
      x: x(buffer.lower),
      y: y(end),
      width: Math.max(x(buffer.upper) - x(buffer.lower), 0.5),
      height: Math.max(y(buffer.offset_bytes) - y(end), 0.5),
      "fill-opacity": buffer.workspace ? 0.35 : 1,
    };
    const where = planned ? `at offset ${formatCount(buffer.offset_bytes)}` : "live";
    addMark(chart, "rect", box, rows[buffer.lower], () => [
      buffer.name,
      `${formatBytes(buffer.size_bytes)} ${where}`,
      planned && `From ${rows[buffer.lower]?.label} to ${rows[buffer.upper - 1]?.label}`,
    ]);
  }

  if (peakKernel === null) return;
  const at = x(rows.indexOf(peakKernel) + 0.5);
  addShape(chart.svg, "line", { class: "peak-line", x1: at, x2: at, y1: 0, y2: chart.bottom });
  const [shift, anchor] = at > chart.right - 110 ? [-5, "end"] : [5, "start"];
  const place = { class: "peak", x: at + shift, y: 10, "text-anchor": anchor };
  addShape(chart.svg, "text", place, `peak ${formatBytes(peakKernel.live_bytes)}`);
}

