// The heading and the key figures, and then everything else in turn.

function drawHeading() {
  byId("model").textContent = profile.model;
  const { machine } = profile;
  const threads = plural(profile.threads, "thread");
  const parts = timed
    ? [
        `${threads} on ${machine.cpu} (${machine.target})`,
        ...machine.devices,
        profile.executor === "vm" ? "VM" : "graph executor",
        `${profile.isolated ? "each kernel alone in" : "mean of"} ${plural(profile.runs, "run")}`,
        `Lamina ${profile.version}`,
      ]
    : profile.executor === "vm" && profile.buffers.length === 0
      ? [`Memory measured on the VM with ${threads}`]
      : [`The memory plan for ${threads}`, "nothing was run"];
  byId("setting").textContent = parts.join(" · ");
  for (const note of profile.notes) {
    addElement(byId("remarks"), "li", { class: "quiet" }, `Note: ${note}`);
  }
  for (const warning of profile.warnings) {
    addElement(byId("remarks"), "li", { class: "warning" }, `Warning: ${warning}`);
  }
}

function addFigure(title, value, detail) {
  const figure = addElement(byId("figures"), "div", { class: "figure" });
  addElement(figure, "span", { class: "quiet" }, title);
  addElement(figure, "strong", {}, value);
  addElement(figure, "span", { class: "quiet", title: detail }, detail);
}

function drawDecodingFigures() {
  addFigure("Prompt", formatTime(profile.prefill_us), plural(profile.prompt_tokens, "token"));
  addFigure("Token", formatTime(profile.token_us), `${threeDigits(profile.tokens_per_s)} tokens/s`);
  const limit = `of ${threeDigits(profile.token_bytes_per_us / 1e3)} GB/s`;
  const traffic = `${limit}, on ${formatBytes(profile.token_bytes)} a token`;
  addFigure("Bandwidth", formatPercent(profile.bandwidth_percent / 100), traffic);
}

function drawFigures() {
  if (profile.phases) drawDecodingFigures();
  if (timed && !profile.phases) {
    const [median, p90] = [profile.total_median_us, profile.total_p90_us].map(formatTime);
    addFigure("Time", formatTime(profile.total_us), `median ${median}, p90 ${p90}`);
  }
  if (timed && !profile.isolated && !profile.phases && profile.unprofiled_us > 0) {
    const cost = `the probe costs ${profile.probe_ns_per_call.toFixed(0)} ns a call`;
    addFigure("Unprofiled", formatTime(profile.unprofiled_us), cost);
  }
  if (profile.period_ms > 0) {
    const [period, p99] = [profile.period_ms * 1e3, profile.total_p99_us].map(formatTime);
    const pace = `a run every ${period}, p99 ${p99}`;
    addFigure("Missed deadlines", `${profile.missed_deadlines} of ${profile.runs}`, pace);
  }
  const { peak_bytes, arena_bytes, texture_bytes } = profile;
  const rest = profile.io_bytes + profile.runtime_bytes;
  addFigure("Total memory", formatBytes(profile.total_bytes), `I/O and tables ${formatBytes(rest)}`);
  addFigure("Peak memory", formatBytes(peak_bytes), peakKernel ? `at ${peakKernel.label}` : "");
  const waste = `${formatBytes(Math.max(arena_bytes - peak_bytes, 0))} above the peak`;
  addFigure(profile.executor === "vm" && profile.buffers.length === 0 ? "Pool" : "Arena", formatBytes(arena_bytes), waste);
  if (profile.state_bytes > 0) addFigure("State", formatBytes(profile.state_bytes), "carried");
  if (texture_bytes > 0) addFigure("Textures", formatBytes(texture_bytes), "on the GPU");
  const once = kernels.filter((row) => row.phase === phases[0].name);
  const layers = sum(once, (row) => row.layers.length) + profile.removed_layers.length;
  const size = `${plural(layers, "layer")} in ${plural(once.length, "kernel")}`;
  addFigure("Weights", formatBytes(profile.constant_bytes), size);
}

function drawFindings() {
  byId("findings-section").hidden = profile.findings.length === 0;
  for (const { text, saves_us, saves_bytes } of profile.findings) {
    const savings = [saves_bytes > 0 && formatBytes(saves_bytes), saves_us > 0 && formatTime(saves_us)];
    const item = addElement(byId("findings"), "li");
    addElement(item, "strong", {}, `About ${savings.filter(Boolean).join(" and ")}: `);
    item.append(`${text}.`);
  }
}

function drawLegend(parent) {
  const entries = [...kindColors];
  if (ranKernels.some((row) => !kindColors.has(kindOf(row)))) entries.push(["other", OTHER_COLOR]);
  for (const [kind, color] of entries) {
    const entry = addElement(parent, "span");
    addSwatch(entry, color);
    entry.append(kind);
  }
}

function drawRemovedLayers() {
  const details = byId("removed");
  const layers = profile.removed_layers;
  details.hidden = layers.length === 0;
  details.firstChild.textContent = `${plural(layers.length, "layer")} with no kernel`;
  for (const { name, reason } of layers) {
    addElement(details.lastChild, "li", {}, `${name}: ${reason}`);
  }
}

function drawCharts() {
  if (!byId("timeline-section").hidden) drawTimeline();
  if (!byId("roofline-section").hidden) drawRoofline();
  drawMemory();
  if (byId("context-sections").hidden) return;
  if (timed) drawContextCurve("context-time", "token_us", formatTime, false);
  drawContextCurve("context-memory", "total_bytes", formatBytes, true);
}

function describeContext() {
  const growth = `${formatBytes(profile.cache_bytes_per_token)} a token.`;
  if (profile.longest_context === undefined) return growth;
  return `${growth} The budget allows ${plural(profile.longest_context, "token")}.`;
}

byId("context-sections").hidden = !profile.by_context?.length;
byId("context-time-section").hidden = !timed;
if (profile.by_context) byId("context-hint").textContent = describeContext();
byId("timeline-section").hidden = timeline.spans.length === 0;
byId("roofline-section").hidden =
  rooflinePoints.length === 0 || profile.ceilings.bandwidth.length === 0;
byId("timeline-hint").textContent =
  (profile.timeline_truncated ? "The start of one typical run." : "One typical run.") +
  " Drag to zoom, double-click to reset.";
byId("memory-hint").textContent =
  profile.buffers.length > 0
    ? "Offsets in the arena, kernel by kernel. Pale is workspace."
    : "The most bytes alive during each kernel.";
if (byId("timeline-section").hidden) byId("memory-hint").after(byId("legend"));
drawHeading();
drawFigures();
drawFindings();
drawLegend(byId("legend"));
drawRemovedLayers();
setUpTable();
setUpTimelineZoom();
drawCharts();
addEventListener("resize", drawCharts);
