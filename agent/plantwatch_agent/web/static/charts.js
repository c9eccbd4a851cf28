// Charts for the live page and the reports. Users' text only ever becomes a text node.
//
// A chart is drawn from a plain object:
//   title, note, size   its caption, and "short" or "tall"
//   x, axis             ascending numbers, and "utc" or "local" for epoch seconds, else their name
//   series              [{label, colour, kind, values, low}]: a "line" (from `low` up to `values`
//                       where rows were merged), a "band", or "points". null is a gap.
//   upright             the y axis's name
//   linked              whether it zooms together with the other linked charts
//   log                 whether the y axis is logarithmic
//   diagonal            whether to draw the line y = x
//   limits              [{label, steps: [[x, y], ...]}]: each y holds from its x on
//   spans               [{label, colour, ranges: [[from, to], ...]}]: shaded
//   marks               [{label, colour, at: [x, ...]}]: upright lines
"use strict";

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

function exponential(value) {
  return value.toExponential(2).replace(/\.?0*e\+?/, "e");
}

function formatNumber(value, digits = 5) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size && (size >= 1e12 || size < 1e-4)) return exponential(value);
  const whole = Math.floor(Math.log10(size || 1)) + 1;
  return value.toLocaleString("en", { maximumSignificantDigits: Math.max(digits, whole) });
}

function formatTime(seconds, zone = "local") {
  const date = new Date(seconds * 1000);
  const shift = zone === "utc" ? 0 : date.getTimezoneOffset() * 60_000;
  return new Date(date - shift).toISOString().slice(0, 19).replace("T", " ");
}

class Chart {
  #spec;
  #plot = null;
  #box = element("div", "plot");
  #tip = element("div", "tip");
  #resizes = new ResizeObserver(() => this.#fit());
  #theme = matchMedia("(prefers-color-scheme: dark)");

  constructor(figure, spec) {
    this.#spec = spec;
    this.#tip.hidden = true;
    this.#box.append(this.#tip);
    figure.className = `chart ${spec.size ?? ""}`;
    const note = spec.note && element("p", "note", spec.note);
    figure.replaceChildren(this.#caption(), this.#box, note ?? "");
    this.#resizes.observe(this.#box);
    this.#theme.onchange = () => this.#plot?.redraw(false);
  }

  destroy() {
    this.#resizes.disconnect();
    this.#theme.onchange = null;
    this.#plot?.destroy();
  }

  /** Take new numbers for the same series. A view that the reader has zoomed stays. */
  update(spec) {
    const { min, max } = this.#plot?.scales.x ?? {};
    const { x } = this.#spec;
    const zoomed = x.length > 1 && (min > x[0] || max < x.at(-1)) && max > spec.x[0];
    this.#spec = spec;
    this.#plot?.setData(this.#data(), !zoomed);
    if (zoomed) this.#plot.redraw();
  }

  get #timed() {
    return ["utc", "local"].includes(this.#spec.axis);
  }

  #colour(name, opacity = 1) {
    const hex = getComputedStyle(this.#box).getPropertyValue(`--${name}`).trim();
    return hex + Math.round(opacity * 255).toString(16).padStart(2, "0");
  }

  #caption() {
    const { title, series, limits = [], spans = [], marks = [] } = this.#spec;
    const key = (kind) => (item) => {
      const node = element("span", `note key ${item.kind ?? kind}`, item.label);
      node.style.setProperty("--colour", `var(--${item.colour ?? "bad"})`);
      return node;
    };
    const keys = [
      ...(series.length > 1 ? series.map(key("line")) : []),
      ...[...limits, ...marks].map(key("dashed")),
      ...spans.map(key("span")),
    ];
    return element("figcaption", "", element("h3", "", title), element("span", "row", ...keys));
  }

  #data() {
    const { x, series } = this.#spec;
    return [x, ...series.flatMap(({ values, low }) => (low ? [values, low] : [values]))];
  }

  #fit() {
    const size = { width: this.#box.clientWidth, height: this.#box.clientHeight };
    if (this.#plot) this.#plot.setSize(size);
    else if (size.width) this.#plot = new uPlot(this.#options(size), this.#data(), this.#box);
  }

  #options(size) {
    const spec = this.#spec;
    const series = [{}];
    const bands = [];
    for (const each of spec.series) {
      series.push(this.#series(each));
      if (!each.low) continue;
      series.push(this.#series(each));
      const fill = () => this.#colour(each.colour, each.kind === "band" ? 0.2 : 0.55);
      if (each.kind !== "points") bands.push({ series: [series.length - 2, series.length - 1], fill });
    }
    const scatter = spec.series[0].kind === "points";
    return {
      ...size,
      series,
      bands,
      padding: [8, 18, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, show: !scatter, ...(spec.linked && LINKED) },
      tzDate: spec.axis === "utc" ? (time) => uPlot.tzDate(new Date(time * 1e3), "Etc/UTC") : undefined,
      scales: {
        x: { time: this.#timed, range: (_, from, to) => this.#span(from, to, scatter) },
        y: { distr: spec.log ? 3 : 1, range: (_, least, most) => this.#range(least, most) },
      },
      axes: this.#axes(),
      hooks: {
        drawClear: [(plot) => this.#shade(plot)],
        draw: [(plot) => this.#rule(plot)],
        setCursor: [(plot) => this.#explain(plot)],
      },
    };
  }

  #series({ kind = "line", colour, low }) {
    const stroke = () => this.#colour(colour);
    if (kind === "band") return { stroke: "transparent", width: 0.01, points: { show: false } };
    if (kind === "points") {
      const count = this.#spec.x.length;
      const fill = () => this.#colour(colour, count > 300 ? 0.7 : 0.9);
      return { paths: () => null, points: { show: true, size: count > 300 ? 3.5 : 5, width: 0, fill } };
    }
    // A value between two gaps has no line to show it.
    const alone = (plot, index) => {
      const values = plot.data[index];
      return [...values.keys()].filter((i) => values[i] != null && values[i - 1] == null && values[i + 1] == null);
    };
    return { stroke, width: low ? 1 : 1.4, points: { show: false, filter: alone, size: 4, fill: stroke } };
  }

  #span(from, to, scatter) {
    const { x } = this.#spec;
    if (scatter) return padded(from, to);
    return x.length === 1 ? [x[0] - 10, x[0] + 10] : [from, to];
  }

  #range(least, most) {
    const levels = (this.#spec.limits ?? []).flatMap(({ steps }) => steps.map(([, y]) => y));
    const low = Math.min(least ?? Infinity, ...levels);
    const high = Math.max(most ?? -Infinity, ...levels);
    if (low > high) return [0, 1];
    if (!this.#spec.log) return padded(low, high);
    const limit = Math.min(...levels); // far below its limit, a statistic says nothing
    return [Math.min(Math.max(low, limit / 50), limit / 3), high * 1.6];
  }

  #axes() {
    const style = {
      font: `12px ${getComputedStyle(this.#box).fontFamily}`,
      stroke: () => this.#colour("soft"),
      grid: { stroke: () => this.#colour("line", 0.7), width: 1 },
      ticks: { show: false },
      gap: 6,
    };
    const numbers = (_, ticks) => ticks.map((tick) => formatNumber(tick, 10));
    const named = (label) => ({ ...style, values: numbers, label, labelFont: style.font, labelSize: 18 });
    const { axis, upright } = this.#spec;
    const x = this.#timed
      ? { ...style, space: 80, size: 40, values: TIME_LABELS }
      : { ...named(axis), space: 64, size: 26, incrs: upright ? undefined : WHOLE_STEPS };
    const size = (_, labels) => Math.max(58, ...(labels ?? []).map((text) => 14 + 7.2 * text.length));
    const y = { ...named(upright), size, space: 32, filter: (_, ticks) => ticks };
    const powers = (_, ticks) => ticks.map((tick) => (tick < 1e5 ? formatNumber(tick) : exponential(tick)));
    const log = { values: powers, splits: (_, __, low, high) => logTicks(low, high) };
    return [x, this.#spec.log ? { ...y, ...log } : y];
  }

  #shade(plot) {
    const { top, height } = plot.bbox;
    inside(plot, (pen, toX) => {
      for (const { colour, ranges } of this.#spec.spans ?? []) {
        pen.beginPath();
        for (const [a, b] of ranges) pen.rect(toX(a), top, Math.max(toX(b) - toX(a), 2), height);
        pen.fillStyle = this.#colour(colour, 0.2);
        pen.fill();
      }
    });
  }

  #rule(plot) {
    const { left, top, width, height } = plot.bbox;
    inside(plot, (pen, toX) => {
      const dashed = (colour, ...points) => {
        pen.strokeStyle = this.#colour(colour);
        pen.beginPath();
        for (const point of points) pen.lineTo(...point);
        pen.stroke();
      };
      pen.lineWidth = 1.2 * devicePixelRatio;
      pen.setLineDash([5 * devicePixelRatio, 4 * devicePixelRatio]);
      for (const { colour, at } of this.#spec.marks ?? []) {
        for (const x of at) dashed(colour, [toX(x), top], [toX(x), top + height]);
      }
      if (this.#spec.diagonal) {
        const { min, max } = plot.scales.x;
        dashed("quiet", ...[min, max].map((x) => [toX(x), plot.valToPos(x, "y", true)]));
      }
      for (const { steps } of this.#spec.limits ?? []) {
        const edges = [left, ...steps.slice(1).map(([x]) => toX(x)), left + width];
        const ys = steps.map(([, y]) => plot.valToPos(y, "y", true));
        dashed("bad", ...ys.flatMap((y, i) => [[edges[i], y], [edges[i + 1], y]]));
      }
    });
  }

  #explain({ cursor: { idx, left }, over }) {
    const { x, axis, series } = this.#spec;
    this.#tip.hidden = idx == null || left < 0 || !over.matches(":hover");
    if (this.#tip.hidden) return;
    const lines = series.map(({ label, values, low }) => {
      const ends = new Set([low?.[idx] ?? values[idx], values[idx]]);
      return `${label}: ${[...ends].map((value) => formatNumber(value, 6)).join(" to ")}`;
    });
    const where = this.#timed ? formatTime(x[idx], axis) : `${axis} ${formatNumber(x[idx])}`;
    this.#tip.textContent = [where, ...lines].join("\n");
    const onLeft = left > over.clientWidth / 2;
    Object.assign(this.#tip.style, { left: onLeft ? "56px" : "", right: onLeft ? "" : "16px" });
  }
}

const LINKED = { sync: { key: "linked" } };
const WHOLE_STEPS = [...Array(12).keys()].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));
// From this many seconds between ticks: the label, and what it adds in a new year, month or day.
const TIME_LABELS = [
  [86400 * 365, "{YYYY}", null, null, null, null, null, null, 1],
  [86400 * 28, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, "{mm}:{ss}.{fff}", null, null, null, null, null, null, 1],
];

function padded(low, high) {
  const margin = (high - low) * 0.06 || Math.abs(high) * 0.01 || 1;
  return [low - margin, high + margin];
}

function logTicks(low, high) {
  const decades = Math.log10(high / low);
  const step = Math.ceil(decades / 5);
  const multiples = decades < 1.7 ? [1, 2, 5] : decades < 2.6 ? [1, 3] : [1];
  const ticks = [];
  for (let power = Math.floor(Math.log10(low) / step) * step; 10 ** power <= high; power += step) {
    ticks.push(...multiples.map((multiple) => multiple * 10 ** power));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

/** Draw within the plot's frame, given the canvas and a function from x to its pixels. */
function inside(plot, draw) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  draw(ctx, (x) => plot.valToPos(x, "x", true));
  ctx.restore();
}

for (const figure of document.querySelectorAll("[data-chart]")) {
  new Chart(figure, JSON.parse(figure.dataset.chart));
}
