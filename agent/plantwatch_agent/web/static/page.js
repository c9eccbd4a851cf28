// The live page: asks the agent for its state every two seconds, and says so when it gets none.

const POLL_MS = 2000;
const PATIENCE_MS = 5000;
const MOST_SENSORS = 300; // listed; those in trouble come first
const TONES = ["bad", "warn", "quiet", "good"]; // the most urgent first
const NEWS = {
  commissioned: "New model",
  promoted: "Refit taken",
  declined: "Refit declined",
  rolled_back: "Rolled back",
  accepted: "New normal",
};

const byId = (id) => document.getElementById(id);
const pill = (tone, text) => element("span", `pill ${tone}`, text);
const note = (text) => element("span", "note", text);
const list = (lines) => element("ul", "", ...lines.map((line) => element("li", "", line)));
const localTime = (iso) => formatTime(Date.parse(iso) / 1000);
const capital = (text) => text[0].toUpperCase() + text.slice(1);

let charts = { layout: null, drawn: [] };
let answeredAt = null;
let shown = null; // the asset's name
let online = false;
let round = 0;

/** Replace a part's content only if it differs, so that a selection or the focus survives. */
function fill(id, ...children) {
  const part = byId(id);
  const fresh = part.cloneNode(false);
  fresh.append(...children.filter(Boolean));
  if (!fresh.isEqualNode(part)) part.replaceChildren(...fresh.childNodes);
}

/** A heading that starts with "#" is of a column of numbers. */
function table(headings, rows) {
  const line = (tag, cells) =>
    element("tr", "", ...cells.map((cell, i) => element(tag, headings[i][0] === "#" && "number", cell)));
  const head = element("thead", "", line("th", headings.map((text) => text.replace("#", ""))));
  return element("table", "", head, element("tbody", "", ...rows.map((cells) => line("td", cells))));
}

function duration(seconds) {
  const units = [["days", 86400], ["h", 3600], ["min", 60]];
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${unit}`;
}

/** The tone and words for an asset. Only a known index, with the broker there, can make it normal. */
function standing(asset) {
  const { alarms } = asset;
  const kinds = (test) => Object.keys(alarms).filter((kind) => test(alarms[kind]));
  const active = kinds((alarm) => alarm.active && alarm.state !== "shelved");
  if (!("rows" in asset)) return ["bad", "Not monitored"];
  if (active.length) {
    const urgent = active.includes("process") || active.includes("quality");
    return [urgent ? "bad" : "warn", capital(`${active.join(", ")} alarm`)];
  }
  if (kinds((alarm) => alarm.active).length) return ["warn", "Alarm shelved"];
  if (alarms.process.state === "suppressed") return ["quiet", "Stopped"];
  if (!asset.rows) return ["quiet", "Waiting for data"];
  if (!asset.version) return ["quiet", "Recording only"];
  if (asset.index == null || !online) return ["warn", "Unknown"];
  if (kinds((alarm) => alarm.state === "cleared_unacknowledged").length) return ["warn", "Alarm cleared"];
  return ["good", "Normal"];
}

function showPlant(plant, assets) {
  const link = plant.online ? pill("good", "Live") : pill("bad", "No broker");
  fill("agent", note(`${plant.id} · v${plant.version} · up ${duration(plant.uptime)}`), link);
  const problems = [...(plant.online ? [] : ["The agent is not connected to the broker."]), ...plant.problems];
  const heading = element("h2", "", "The agent needs attention");
  fill("problems", problems.length && element("section", "card toned warn", heading, list(problems)));
  byId("assets").hidden = assets.length < 2;
  fill("assets", ...assets.map((asset) => {
    const [tone, words] = standing(asset);
    const card = element("a", `card toned ${tone}`, element("b", "", asset.name), element("span", "", words));
    return Object.assign(card, { href: `#${encodeURIComponent(asset.name)}`, ariaCurrent: asset.name === shown });
  }));
  const alarming = assets.filter((asset) => Object.values(asset.alarms).some((alarm) => alarm.active));
  document.title = `${alarming.length ? `(${alarming.length}) ` : ""}plantwatch`;
}

function showAsset(asset) {
  fill("heading", element("h1", "", asset.name), pill(...standing(asset)), ...(asset.notes ?? []).map(note));
  const notable = Object.entries(asset.alarms).filter(([, { state }]) => !["normal", "suppressed"].includes(state));
  fill("alarms", ...notable.map(([kind, alarm]) => alarmCard(kind, alarm)));
  const running = "rows" in asset;
  fill("tiles", ...(running ? tiles(asset) : []));
  showCharts(asset.recent?.times.length ? chartSpecs(asset) : [], asset.name);
  byId("details").hidden = !running;
  if (!running) return;
  fill("sensors", ...sensorTable(asset));
  fill("model", ...modelHistory(asset));
}

function alarmCard(kind, alarm) {
  const urgent = ["process", "quality"].includes(kind) ? "bad" : "warn";
  const tone = alarm.active && alarm.state !== "shelved" ? urgent : "quiet";
  const until = alarm.shelved_until ? ` until ${localTime(alarm.shelved_until)}` : "";
  const head = element(
    "div", "row",
    element("h2", "", `${capital(kind)} alarm`),
    pill(tone, alarm.state.replace("_", ", ") + until),
    alarm.since && note(`${alarm.active ? "raised" : "cleared"} ${localTime(alarm.since)}`),
  );
  const suspects = (alarm.suspects ?? []).map(({ sensor, seen, expected, share }) => {
    const bar = element("span", "bar", element("i"), `${Math.round(100 * share)}%`);
    bar.style.setProperty("--share", share);
    const digits = digitsToShow(seen, seen - expected);
    return [sensor, formatNumber(seen, digits), formatNumber(expected, digits), bar];
  });
  const body = element(
    "div", "columns",
    element("p", "", alarm.message),
    suspects.length > 0 && table(["Suspect", "#Seen", "#Expected", "Blame"], suspects),
  );
  return element("section", `card toned ${tone}`, head, alarm.active && body);
}

/** Enough significant digits of a value to show two of a difference. */
function digitsToShow(value, difference) {
  const ratio = Math.abs(value / difference);
  return Number.isFinite(ratio) ? Math.min(Math.max(Math.ceil(Math.log10(ratio)) + 1, 4), 12) : 4;
}

function tiles(asset) {
  const tile = (label, value, detail, tone = "") =>
    element("div", `card ${tone}`, note(label), element("b", "", value), note(detail));
  const heard = asset.rows ? `${duration(asset.seconds_since_heard)} ago` : "none yet";
  const last = tile("Last reading", heard, `${formatNumber(asset.rows)} rows`, asset.silent ? "warn" : "");
  if (!asset.version) return [last];
  const predictions = asset.predictions.map(({ target, value, half_width: half, outside }) => {
    const interval = outside ? "outside its training" : "95% interval";
    const detail = value == null ? "unknown" : `± ${formatNumber(half, 2)}, ${interval}`;
    return tile(target, formatNumber(value, digitsToShow(value, half)), detail, outside ? "warn" : "");
  });
  const index = tile("Index", formatNumber(asset.index, 3), "the limit is 1", asset.index > 1 ? "bad" : "");
  const origin = asset.version === asset.model.commissioned ? "as commissioned" : "refitted";
  return [index, ...predictions, last, tile("Model", `Version ${asset.version}`, origin)];
}

function chartSpecs({ recent, period, specs }) {
  // Row numbers, with a null wherever rows are missing, so that no line is drawn across a silence.
  const { times } = recent;
  const rows = times.flatMap((time, i) => (period && time - times[i - 1] > 2.5 * period ? [null, i] : [i]));
  const x = rows.map((row, i) => times[row] ?? times[rows[i - 1]] + period);
  const column = (values) => rows.map((row) => values[row] ?? null);
  const ranges = [];
  recent.alarm.forEach((active, i) => {
    if (active && !recent.alarm[i - 1]) ranges.push([times[i], times[i]]);
    if (active) ranges.at(-1)[1] = times[i];
  });
  const index = {
    title: "Index", x, axis: "local", log: true,
    series: [{ label: "index", colour: "data", values: column(recent.index) }],
    limits: [{ label: "limit", steps: [[0, 1]] }],
    spans: [{ label: "process alarm", colour: "bad", ranges }],
  };
  const predictions = recent.predictions.map(({ target, value, half_width: half }) => {
    const edge = (side) => column(value.map((middle, i) => (middle == null ? null : middle + side * half[i])));
    const [low, high] = Object.hasOwn(specs, target) ? specs[target] : [];
    return {
      title: target, x, axis: "local",
      series: [
        { label: "predicted", colour: "data", values: column(value) },
        { label: "95% interval", colour: "data", kind: "band", values: edge(1), low: edge(-1) },
      ],
      limits: Object.entries({ low, high })
        .filter(([, level]) => level != null)
        .map(([side, level]) => ({ label: `${side} limit`, steps: [[0, level]] })),
    };
  });
  return [index, ...predictions];
}

function showCharts(specs, name) {
  const layout = JSON.stringify([name, specs.map(({ title, limits }) => [title, limits])]);
  byId("charts").hidden = !specs.length;
  if (layout === charts.layout) {
    charts.drawn.forEach((chart, i) => chart.update(specs[i]));
    return;
  }
  charts.drawn.forEach((chart) => chart.destroy());
  const figures = specs.map(() => element("figure"));
  byId("charts").replaceChildren(...figures);
  charts = { layout, drawn: specs.map((spec, i) => new Chart(figures[i], spec)) };
}

function sensorTable(asset) {
  const suspects = new Set(asset.alarms.process.sensors);
  const state = ({ name, value, age, frozen }) => {
    if (age == null) return [asset.rows ? "warn" : "quiet", "never heard"];
    if (asset.silent) return ["warn", "silent"];
    if (value == null) return ["warn", "no value"];
    if (frozen) return ["warn", "frozen"];
    return suspects.has(name) ? ["bad", "suspect"] : ["good", "fresh"];
  };
  const sensors = asset.sensors
    .map((sensor) => ({ ...sensor, state: state(sensor) }))
    .sort((a, b) => TONES.indexOf(a.state[0]) - TONES.indexOf(b.state[0]));
  const rows = sensors.slice(0, MOST_SENSORS).map(({ name, value, age, state }) => [
    name,
    formatNumber(value, 6),
    age == null ? "–" : `${duration(age)} ago`,
    state[0] === "good" ? note(state[1]) : pill(...state),
  ]);
  const more = sensors.length - rows.length;
  return [table(["Sensor", "#Value", "#Heard", "State"], rows), more && note(`And ${more} more.`)];
}

function modelHistory({ model, about }) {
  if (!model) return [element("p", "", "This asset has no model, and is only being recorded.")];
  const news = [...model.news].reverse().map(({ event, time, message }) =>
    element(
      "div", "",
      element("div", "row", element("h3", "", NEWS[event] ?? event), time && note(localTime(time))),
      element("p", "note", message),
    ));
  const facts = [["Trained on", about.Data.slice(0, 1)], ["Process alarm", about["Process alarm"]]].map(
    ([title, lines]) => element("div", "", element("h3", "", title), element("p", "note", lines.join(" "))));
  return [...(news.length ? news : [note("No refit yet.")]), ...facts];
}

async function ask(path) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

function showContact(lost) {
  document.body.classList.toggle("stale", lost);
  byId("lost").hidden = !lost;
  if (!lost) return;
  const since = answeredAt ? ` since ${formatTime(answeredAt)}` : "";
  fill("lost", element("b", "", `No contact with the agent${since}.`), " What is shown is out of date.");
  fill("agent", pill("bad", "No contact"));
  document.title = "No contact · plantwatch";
}

async function refresh() {
  const mine = ++round;
  try {
    const plant = await ask("plant.json");
    online = plant.online;
    const urgency = (asset) => TONES.indexOf(standing(asset)[0]);
    const assets = [...plant.assets].sort((a, b) => urgency(a) - urgency(b));
    const named = assets.find(({ name }) => `#${encodeURIComponent(name)}` === location.hash);
    const { name } = named ?? assets[0];
    const asset = await ask(`asset.json?name=${encodeURIComponent(name)}`);
    if (mine !== round) return;
    shown = name;
    answeredAt = Date.now() / 1000;
    showPlant(plant, assets);
    showAsset(asset);
    showContact(false);
  } catch (error) {
    console.warn(error);
    if (mine === round) showContact(true);
  }
  setTimeout(() => mine === round && refresh(), POLL_MS);
}

addEventListener("hashchange", refresh);
// A phone stops a hidden page's timers, and what it last drew must not pass for the present.
addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  if (Date.now() / 1000 - answeredAt > (2 * PATIENCE_MS) / 1000) showContact(true);
  refresh();
});
refresh();
