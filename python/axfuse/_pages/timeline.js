const ROW_HEIGHT = 18;
const AXIS_HEIGHT = 22;
const TALLEST = 480;

/** Events that do not overlap, in order. The data has three numbers for each: gap, duration and name. */
class EventRow {
  constructor(numbers) {
    this.length = numbers.length / 3;
    this.starts = new Float64Array(this.length);
    this.ends = new Float64Array(this.length);
    this.names = new Uint32Array(this.length);
    for (let k = 0, start = 0; k < this.length; k++) {
      this.starts[k] = start += numbers[3 * k];
      this.ends[k] = start + numbers[3 * k + 1];
      this.names[k] = numbers[3 * k + 2];
    }
  }

  /** The first event from `low` on that has not ended before `time`. */
  firstReaching(time, low = 0) {
    for (let high = this.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if (this.ends[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/** A frame costs as much as its pixels: only visible rows are drawn, and at most one event for each pixel. */
class Timeline {
  constructor({ lanes, names }, span, onChoose) {
    this.names = names;
    this.span = Math.max(span, 1);
    this.chosen = -1;
    this.lines = [];
    let group;
    for (const lane of lanes) {
      const title = `${lane.rank < 0 || lane.process.startsWith("rank ") ? "" : `rank ${lane.rank}: `}${lane.process}`;
      if (title !== group) this.lines.push({ title: (group = title) });
      lane.rows.forEach((row, depth) => this.lines.push({ label: depth ? "" : lane.thread, row: new EventRow(row) }));
    }
    this.colours = names.map((_, k) => `hsl(${hue(k)} 55% 76%)`);
    this.box = byId("timeline");
    this.canvas = this.box.firstElementChild;
    const height = AXIS_HEIGHT + this.lines.length * ROW_HEIGHT;
    this.height = Math.min(height, TALLEST);
    this.canvas.style.height = `${this.height}px`;
    this.box.lastElementChild.style.height = `${height - this.height}px`;
    this.listen(onChoose);
    this.show(0, this.span);
  }

  get margin() { return Math.min(190, this.box.clientWidth / 4); }
  get timePerPixel() { return this.length / (this.box.clientWidth - this.margin); }
  timeAt(x) { return this.start + (x - this.margin) * this.timePerPixel; }

  show(start, length) {
    this.length = Math.min(Math.max(length, 10), this.span);
    this.start = Math.min(Math.max(start, 0), this.span - this.length);
    byId("window").value = `${duration(this.length)} from ${duration(this.start)}`;
    this.redraw();
  }

  zoom(factor, anchor = this.start + this.length / 2) {
    const length = Math.max(this.length * factor, 10);
    this.show(anchor - ((anchor - this.start) * length) / this.length, length);
  }

  pan(pixels) { this.show(this.start + pixels * this.timePerPixel, this.length); }

  /** Marks the events of one name, and greys the others. */
  highlight(name) {
    this.chosen = this.names.indexOf(name);
    this.redraw();
  }

  eventAt({ offsetX, offsetY }) {
    const row = this.lines[Math.floor((offsetY + this.box.scrollTop - AXIS_HEIGHT) / ROW_HEIGHT)]?.row;
    if (!row || offsetX < this.margin || offsetY < AXIS_HEIGHT) return undefined;
    const k = [0, 2]
      .map((slack) => [row.firstReaching(this.timeAt(offsetX - slack)), this.timeAt(offsetX + slack)])
      .find(([found, latest]) => row.starts[found] <= latest)?.[0];
    if (k === undefined) return undefined;
    return { name: this.names[row.names[k]], start: row.starts[k], time: row.ends[k] - row.starts[k] };
  }

  listen(onChoose) {
    let dragged = 0;
    let lastX = 0;
    fill(this.canvas, {
      onpointerdown: (pointer) => {
        this.canvas.setPointerCapture(pointer.pointerId);
        [dragged, lastX] = [0, pointer.clientX];
      },
      onpointermove: (pointer) => {
        const event = pointer.buttons ? undefined : this.eventAt(pointer);
        const times = event && `${duration(event.time)}, from ${duration(event.start)}`;
        showTooltip(pointer, event && `${shorten(event.name, 400)}\n${times}`);
        if (!pointer.buttons) return;
        this.pan(lastX - pointer.clientX);
        dragged += Math.abs(lastX - pointer.clientX);
        lastX = pointer.clientX;
      },
      onpointerleave: (pointer) => showTooltip(pointer),
      onclick: (pointer) => dragged < 4 && onChoose(this.eventAt(pointer)?.name),
      ondblclick: (pointer) => {
        const event = this.eventAt(pointer);
        if (event) this.show(event.start - event.time * 0.05, event.time * 1.1);
      },
      onwheel: (wheel) => {
        if (wheel.ctrlKey || wheel.metaKey) this.zoom(Math.exp(wheel.deltaY / 200), this.timeAt(wheel.offsetX));
        else if (Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) this.pan(wheel.deltaX);
        else return;
        wheel.preventDefault();
      },
    }, []);
    const keys = { w: () => this.zoom(0.5), s: () => this.zoom(2), a: () => this.pan(-120), d: () => this.pan(120) };
    this.box.onkeydown = ({ key }) => keys[key]?.();
    this.box.onscroll = () => this.redraw();
    byId("zoom-in").onclick = keys.w;
    byId("zoom-out").onclick = keys.s;
    byId("zoom-reset").onclick = () => this.show(0, this.span);
    new ResizeObserver(() => this.redraw()).observe(this.box);
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = undefined;
      this.draw();
    });
  }

  draw() {
    const width = this.box.clientWidth;
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    const pen = this.canvas.getContext("2d");
    const { color } = getComputedStyle(this.box);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = "middle";
    const first = Math.floor(this.box.scrollTop / ROW_HEIGHT);
    this.lines.slice(first, first + TALLEST / ROW_HEIGHT + 1).forEach(({ title, label, row }, k) => {
      const y = AXIS_HEIGHT + (first + k) * ROW_HEIGHT - this.box.scrollTop;
      pen.font = `${row ? "" : "600 "}11px system-ui, sans-serif`;
      pen.fillStyle = color;
      pen.fillText(row ? shorten(label, this.margin / 7) : title, row ? 10 : 4, y + ROW_HEIGHT / 2);
      if (row) return this.drawRow(pen, row, y, width);
      pen.fillStyle = "#8893a322";
      pen.fillRect(0, y + 1, width, ROW_HEIGHT - 2);
    });
    this.drawAxis(pen, width, color);
  }

  drawRow(pen, row, y, width) {
    const { margin, timePerPixel, start } = this;
    const xOf = (time) => margin + (time - start) / timePerPixel;
    for (let k = row.firstReaching(start); k < row.length && xOf(row.starts[k]) < width; ) {
      const left = Math.max(Math.floor(xOf(row.starts[k])), Math.floor(margin));
      const right = Math.max(Math.min(Math.floor(xOf(row.ends[k])), width), left + 1);
      const name = row.names[k];
      pen.fillStyle = this.chosen < 0 ? this.colours[name] : name === this.chosen ? "#f5a623" : "#d5d9e0";
      pen.fillRect(left, y + 1, right - left - (right - left > 3), ROW_HEIGHT - 2);
      if (right - left > 30) {
        pen.fillStyle = "#1c2330";
        const room = right - left - 6;
        pen.fillText(shorten(this.names[name], Math.floor(room / 6.2)), left + 3, y + ROW_HEIGHT / 2, room);
      }
      k = row.firstReaching(start + (right - margin) * timePerPixel, k + 1);
    }
  }

  drawAxis(pen, width, color) {
    const least = Math.max(this.timePerPixel * 110, 1);
    const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((one) => one >= least);
    const [unit, size] = timeUnit(this.start + this.length);
    const decimals = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
    pen.clearRect(0, 0, width, AXIS_HEIGHT);
    pen.font = "11px system-ui, sans-serif";
    for (let k = 0, first = Math.ceil(this.start / step); k <= this.length / step; k++) {
      const x = Math.round(this.margin + ((first + k) * step - this.start) / this.timePerPixel);
      pen.fillStyle = "#8893a340";
      pen.fillRect(x, 4, 1, this.height);
      pen.fillStyle = color;
      pen.fillText(`${(((first + k) * step) / size).toFixed(decimals)} ${unit}`, x + 4, AXIS_HEIGHT / 2);
    }
  }
}
