const { summary, advice } = data;
const work = summary.host_operators ?? summary.kernels;
const firstShown = work.find((row) => row.core === "fused") ?? work[0];
const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const meter = (kind) => (share) => [
  percent(share),
  html("span", { class: `meter ${kind}`, style: `--filled: ${100 * Math.min(share, 1)}%` }),
];
const ifKnown = (value, show) => (value ? show(value) : undefined);

function tensors(shapes, types) {
  const shapeList = (shapes ?? "").split(";");
  return types?.split(";").map((type, k) => type && `${type} [${(shapeList[k] ?? "").replaceAll(",", ", ")}]`)
    .filter(Boolean).join("\n");
}

function showDetails(row) {
  if (!row) return showFacts("details", []);
  showFacts("details", [
    ["Name", row.name],
    ["Operators", row.operators?.replaceAll(";", ", ") ?? row.type],
    ["Source lines", row.locations?.replaceAll(";", ", ")],
    ["Launched in", row.host_range],
    ["Run as", row.core],
    ["Reads", tensors(row.input_shapes, row.input_types)],
    ["Writes", tensors(row.output_shapes, row.output_types)],
    ["Time", `${count(row.count)} × ${duration(row.mean_ns)} (${duration(row.min_ns)} to ${duration(row.max_ns)})`],
    ["Bytes", ifKnown(row.bytes, (all) => `${scaled(all)}B at ${scaled(row.bytes_per_second)}B/s`)],
    ["Arithmetic", ifKnown(row.operations, (all) => `${scaled(all)}op at ${scaled(row.operations_per_second)}op/s`)],
    ["Verdict", ifKnown(row.bound, (bound) =>
      `${bound}-bound: ${percent(row.memory_share)} of peak memory, ${percent(row.compute_share)} of peak compute`)],
    ...Object.entries(row.counters ?? {}).map(([name, value]) => [name, String(Number(value?.toPrecision(4)))]),
  ]);
}

function choose(name) {
  timeline.highlight(name);
  for (const table of [kernelTable, rangeTable]) table.update({ chosen: name });
  for (const dot of document.querySelectorAll("circle")) dot.classList.toggle("chosen", dot.dataset.name === name);
  const row = [...work, ...summary.host_ranges, ...summary.other_events].find((one) => one.name === name);
  showDetails(row ?? firstShown);
}

const source = summary.files.length > 1 ? `${summary.files.length} files` : summary.files[0]?.split("/").pop();
document.title = `axfuse profile${source ? `: ${source}` : ""}`;
showIn("source", source ? `${source} (${summary.format})` : "");
showFacts("figures", [
  ["Kernels", count(summary.kernel_count)],
  ["Kernel time", duration(summary.kernel_total_ns)],
  ["Span", duration(summary.span_ns)],
  ["Kernels running", ifKnown(summary.busy_ns, (busy) => percent(busy / summary.span_ns))],
  ["Host ranges", count(summary.host_range_count)],
  ["Ranks", ifKnown(summary.ranks.length > 1, () => count(summary.ranks.length))],
  ["In unfused chains", ifKnown(advice.share, percent)],
  ["Unpaired markers", ifKnown(summary.unpaired_marker_count, count)],
]);
showIn("notes", summary.notes.map((note) => html("li", {}, note)));
if (summary.host_operators) showIn("work-title", "Host operators");

const timeColumns = [
  ["Name", "name", (name) => shorten(name, 300)],
  ["Share", "share", meter("")],
  ["Total", "total_ns", duration],
  ["Self", "self_ns", duration],
  ["Calls", "count", count],
  ["Mean", "mean_ns", duration],
];
const timeline = new Timeline(data.timeline, summary.span_ns, choose);
const kernelTable = new SortableTable("kernels", work, [
  ...timeColumns,
  ["Run as", "core", String],
  ["Bytes/s", "bytes_per_second", (rate) => `${scaled(rate)}B/s`],
  ["Memory", "memory_share", meter("memory")],
  ["Compute", "compute_share", meter("compute")],
  ["Bound", "bound", (bound) => html("span", { class: `badge ${bound}` }, bound)],
], choose);
const rangeTable = new SortableTable("ranges", summary.host_ranges, timeColumns, choose);
const chains = advice.chains.map((chain) => ({ ...chain, name: chain.operators.join(" → ") }));
new SortableTable("chains", chains, timeColumns);
byId("filter").oninput = ({ target }) => kernelTable.update({ filter: target.value.toLowerCase() });
showIn("roofline", drawRoofline(work, summary.peaks, choose));
showDetails(firstShown);
