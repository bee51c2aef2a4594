const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

// Children that are strings become text nodes, so a name from a trace is never markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) node.append(child ?? "");
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function showIn(id, ...children) {
  byId(id).replaceChildren();
  fill(byId(id), {}, children);
}

/** Shows the entries that have a value in a description list. */
function showFacts(id, facts) {
  const known = facts.filter(([, value]) => value !== undefined && value !== "");
  showIn(id, known.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

const shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const count = (number) => number.toLocaleString("en-US");

function showTooltip(pointer, text) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !text;
  if (!text) return;
  tooltip.textContent = text;
  tooltip.style.left = "0";
  tooltip.style.left = `${Math.max(0, Math.min(pointer.clientX + 12, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${Math.min(pointer.clientY + 16, innerHeight - tooltip.offsetHeight - 4)}px`;
}
const withTooltip = (text) => ({
  onpointermove: (pointer) => showTooltip(pointer, text),
  onpointerleave: (pointer) => showTooltip(pointer),
});

function duration(nanoseconds) {
  const [unit, size] = timeUnit(nanoseconds);
  return `${(nanoseconds / size).toFixed(size === 1 ? 0 : 2)} ${unit}`;
}
const timeUnit = (nanoseconds) =>
  [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, size]) => nanoseconds >= size) ?? ["ns", 1];

/** 2.5e9 is "2.5 G". */
function scaled(value) {
  const power = Math.max(0, Math.min(5, Math.floor(Math.log10(value) / 3)));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${["", "k", "M", "G", "T", "P"][power]}`;
}

// Steps of the golden angle keep neighbours apart.
const hue = (index) => (210 + index * 137.508) % 360;
