const LETTER_WIDTH = 7.3;
const LINE_HEIGHT = 15;
const BOX_GAP = 16;
const LAYER_GAP = 26;
const MOST_DETOURS = 24;
const SMALLEST_SCALE = 0.7;

function wrapped(text, width) {
  const lines = [];
  for (const word of text.split(" ").filter(Boolean)) {
    if (lines.length && lines.at(-1).length + word.length < width) lines.push(`${lines.pop()} ${word}`);
    else lines.push(shorten(word, 2 * width));
  }
  return lines;
}

/** Each box goes below all its sources, and one without sources just above its first user. */
function assignLayers(boxes) {
  const waiting = new Map(boxes.map((box) => [box, box.sources.length]));
  for (const box of boxes) Object.assign(box, { layer: 0, users: [] });
  for (const box of boxes) box.sources.forEach((source) => source.users.push(box));
  const ready = boxes.filter((box) => !box.sources.length);
  for (const box of ready) {
    for (const user of box.users) {
      user.layer = Math.max(user.layer, box.layer + 1);
      if (waiting.set(user, waiting.get(user) - 1).get(user) === 0) ready.push(user);
    }
  }
  for (const box of boxes) {
    if (!box.sources.length && box.users.length) box.layer = Math.min(...box.users.map((user) => user.layer)) - 1;
  }
}

/** An edge that crosses a few layers takes a place in each, so that it passes between their boxes. */
function routeEdges(boxes, layers) {
  return boxes.flatMap((box) => {
    box.above = [];
    return box.sources.map((source) => {
      const stops = [source];
      for (let layer = source.layer + 1; layer < box.layer && box.layer - source.layer <= MOST_DETOURS; layer++) {
        stops.push({ width: 0, above: [stops.at(-1)] });
        layers[layer].push(stops.at(-1));
      }
      box.above.push(stops.at(-1));
      return [...stops, box];
    });
  });
}

/** Orders a layer's boxes by the mean position of their neighbours, and centres them. */
function spread(layer, neighboursOf) {
  for (const box of layer) {
    const neighbours = neighboursOf(box);
    box.wanted = neighbours.length ? neighbours.reduce((sum, other) => sum + other.x, 0) / neighbours.length : box.x;
  }
  layer.sort((a, b) => a.wanted - b.wanted);
  let edge = -layer.reduce((sum, box) => sum + box.width + BOX_GAP, 0) / 2;
  for (const box of layer) {
    box.x = edge + box.width / 2;
    edge += box.width + BOX_GAP;
  }
}

function drawBox({ x, y, width, height, lines, title, kind, fill: colour, onclick, hint }) {
  const text = (line, k) =>
    svg("text", { class: k || !title ? "minor" : undefined, x, y: y + 2 + LINE_HEIGHT * (k + 1) }, line);
  return svg("g", { class: `box ${kind}`, style: colour && `--fill: ${colour}`, onclick, ...withTooltip(hint) },
    svg("rect", { x: x - width / 2, y, width, height, rx: 6 }), lines.map(text));
}

function drawEdge(stops) {
  let [x, y] = [stops[0].x, stops[0].y + stops[0].height];
  let path = `M${x},${y}`;
  for (const stop of stops.slice(1)) {
    path += `C${x},${stop.y - LAYER_GAP / 2} ${stop.x},${stop.y - LAYER_GAP} ${stop.x},${stop.y}`;
    [x, y] = [stop.x, stop.y + (stop.lines ? 0 : stop.layerHeight)];
    path += `V${y}`;
  }
  return svg("path", { d: `${path}m-3,-6l3,6l3,-6` });
}

/** Draws a graph from top to bottom. A box has a title, a note, a kind and the boxes that are its sources. */
function drawDiagram(boxes) {
  if (!boxes.length) return "";
  assignLayers(boxes);
  const layers = Array.from({ length: boxes.reduce((most, box) => Math.max(most, box.layer + 1), 0) }, () => []);
  for (const box of boxes) {
    box.lines = [...(box.title ? [shorten(box.title, 48)] : []), ...wrapped(box.note ?? "", 32)];
    box.width = 16 + LETTER_WIDTH * Math.max(2, ...box.lines.map((line) => line.length));
    box.height = 10 + LINE_HEIGHT * box.lines.length;
    layers[box.layer].push(box);
  }
  const edges = routeEdges(boxes, layers);
  const all = layers.flat();
  for (const box of all) Object.assign(box, { x: 0, below: [] });
  for (const box of all) box.above.forEach((source) => source.below.push(box));
  for (let round = 0; round < 3; round++) {
    for (const layer of layers) spread(layer, (box) => box.above);
    for (const layer of layers.toReversed()) spread(layer, (box) => box.below);
  }

  let y = 2;
  for (const layer of layers) {
    const layerHeight = layer.reduce((most, box) => Math.max(most, box.height ?? 0), 0);
    for (const box of layer) Object.assign(box, { y, layerHeight });
    y += layerHeight + LAYER_GAP;
  }
  const left = all.reduce((least, box) => Math.min(least, box.x - box.width / 2), Infinity) - 4;
  const width = all.reduce((most, box) => Math.max(most, box.x + box.width / 2), -Infinity) + 4 - left;
  const style = `width: clamp(${SMALLEST_SCALE * width}px, 100%, ${width}px)`;
  const drawing = svg("svg", { viewBox: `${left} 0 ${width} ${y}`, style }, edges.map(drawEdge), boxes.map(drawBox));
  const diagram = html("div", { class: "diagram" }, drawing);
  requestAnimationFrame(() => (diagram.scrollLeft = (diagram.scrollWidth - diagram.clientWidth) / 2));
  return diagram;
}
