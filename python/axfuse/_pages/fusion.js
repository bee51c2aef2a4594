const kernels = new Map(data.kernels.map((kernel) => [kernel.name, kernel]));
[...kernels.values()].forEach((kernel, k) => {
  kernel.colour = `light-dark(hsl(${hue(k)} 70% 88%), hsl(${hue(k)} 35% 28%))`;
  const swatch = html("span", { class: "swatch", style: `--fill: ${kernel.colour}` });
  kernel.section = html("details", k < 3 ? { open: "" } : {},
    html("summary", {}, swatch, `${kernel.name}: ${kernel.operators.join(", ")}`),
    html("pre", {}, kernel.listing));
});

function asKernel(name) {
  const { colour, section } = kernels.get(name);
  const onclick = () => {
    section.open = true;
    section.scrollIntoView({ block: "center" });
  };
  return { kind: "fused", fill: colour, onclick };
}

function operatorBox(node) {
  const box = { title: node.op, note: node.location, sources: [] };
  if (!node.kernels.length) return { ...box, kind: node.reason === null ? "input" : "fallback", hint: node.reason };
  return { ...box, ...asKernel(node.kernels[0]), hint: `Computed in ${node.kernels.join("\nand in ")}` };
}

function before(nodes) {
  const boxes = nodes.map(operatorBox);
  nodes.forEach((node, k) => (boxes[k].sources = node.operands.map((operand) => boxes[operand])));
  return drawDiagram(boxes);
}

function after({ nodes, steps, edges }) {
  const boxes = steps.map((step) => {
    if (typeof step === "number") return { ...operatorBox(nodes[step]), note: nodes[step].reason };
    return { title: step, note: kernels.get(step).operators.join(", "), sources: [], ...asKernel(step) };
  });
  for (const [producer, consumer, reason] of edges) {
    if (reason) boxes.push({ note: reason, kind: "border", sources: [boxes[producer]] });
    boxes[consumer].sources.push(reason ? boxes.at(-1) : boxes[producer]);
  }
  return drawDiagram(boxes);
}

document.title = "axfuse: what fused";
showFacts("figures", [
  ["Operators fused", count(data.graphs.flatMap((graph) => graph.nodes).filter((node) => node.kernels.length).length)],
  ["Kernels", count(data.kernels.length)],
  ["Left to PyTorch", count(data.fallback_count)],
  ["Graph breaks", count(data.graph_breaks.length)],
]);
showIn("graphs", data.graphs.map((graph, k) =>
  html("section", {}, html("h2", {}, `Graph ${k + 1} of ${data.graphs.length}`),
    html("div", { class: "pair" },
      html("div", { class: "before" }, html("h3", {}, "Before fusion"), before(graph.nodes)),
      html("div", { class: "after" }, html("h3", {}, "After fusion"), after(graph))))));
if (!data.graphs.length) showIn("graphs", html("section", {}, "Nothing was compiled: Dynamo captured no operations."));
showIn("breaks", data.graph_breaks.map(({ reason, location, remedy }) =>
  html("li", {}, `${reason} (${location})`, html("p", { class: "quiet" }, remedy))));
byId("breaks").parentElement.hidden = !data.graph_breaks.length;
showIn("kernels", [...kernels.values()].map((kernel) => kernel.section));
