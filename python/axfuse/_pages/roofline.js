const MOST_POINTS = 500;

/** A logarithmic axis over whole decades. */
function logAxis(values, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values)) - 0.1);
  const high = Math.ceil(Math.log10(Math.max(...values)) + 0.1);
  return {
    least: 10 ** low,
    most: 10 ** high,
    ticks: Array.from({ length: high - low + 1 }, (_, k) => Number(`1e${low + k}`)),
    at: (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from),
  };
}

function drawRoofline(rows, peaks, onChoose) {
  const points = rows.filter((row) => row.bytes > 0 && row.operations > 0).slice(0, MOST_POINTS);
  if (!points.length) {
    return html("p", { class: "quiet" }, "This trace does not tell the bytes and operations of its kernels. " +
      "axfuse.profile records them, and PyTorch's profiler with record_shapes=True allows an estimate.");
  }
  const intensity = (row) => row.operations / row.bytes;
  const ladder = Object.entries(peaks?.bytes_per_second ?? {}).sort(([a], [b]) => b - a).map(([, rate]) => rate);
  const ceiling = peaks?.operations_per_second;
  const roofs = ceiling > 0 ? [["memory", ladder[0]], ["cache", Math.max(...ladder)]] : [];
  const [left, right, top, bottom] = [66, 620, 14, 290];
  const x = logAxis([...points.map(intensity), ...roofs.map(([, rate]) => ceiling / rate)], left, right);
  const y = logAxis([...points.map((row) => row.operations_per_second), ...roofs.map(() => ceiling)], bottom, top);

  const roof = ([kind, rate]) => {
    const first = Math.max(x.least, y.least / rate);
    const corners = [[first, first * rate], [ceiling / rate, ceiling], [x.most, ceiling]];
    return svg("polyline", { class: `roof ${kind}`, points: corners.map(([a, b]) => [x.at(a), y.at(b)]).join(" ") });
  };
  const point = (row) =>
    svg("circle", {
      class: row.bound,
      "data-name": row.name,
      cx: x.at(intensity(row)),
      cy: y.at(row.operations_per_second),
      r: 3.5 + 10 * Math.sqrt(row.share),
      onclick: () => onChoose(row.name),
      ...withTooltip(`${shorten(row.name, 200)}\n${scaled(row.operations_per_second)}op/s`),
    });
  const caption = roofs.length
    ? `Measured roofs: ${scaled(ceiling)}op/s; ${scaled(roofs[0][1])}B/s from memory, ` +
      `${scaled(roofs[1][1])}B/s from cache (dashed).`
    : "Estimated from shapes. There are no roofs, since the trace does not hold its machine's peaks.";
  return [
    svg("svg", { viewBox: "0 0 640 326", role: "img", "aria-label": "Roofline" },
      x.ticks.map((tick) => [
        svg("line", { class: "grid", x1: x.at(tick), x2: x.at(tick), y1: top, y2: bottom }),
        svg("text", { x: x.at(tick), y: bottom + 15, "text-anchor": "middle" }, tick),
      ]),
      y.ticks.map((tick) => [
        svg("line", { class: "grid", x1: left, x2: right, y1: y.at(tick), y2: y.at(tick) }),
        svg("text", { x: left - 6, y: y.at(tick) + 4, "text-anchor": "end" }, `${scaled(tick)}op/s`),
      ]),
      svg("text", { x: (left + right) / 2, y: bottom + 32, "text-anchor": "middle" }, "operations per byte"),
      roofs.map(roof),
      points.map(point)),
    html("p", { class: "quiet" }, caption),
  ];
}
