// Draws status.json once a second. Names come from callers, so they reach the
// page only through textContent.

const minute = 60; // samples
const smoothing = 10; // samples that a rate or a mean is taken over
const unitFields = { requests: ["sent"], tokens: ["input", "output"], input: ["input"], output: ["output"] };
const sources = {
  declared: "declared",
  headers: "from headers",
  refusal: "from a refusal",
  probed: "found by probing",
};

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const count = (n) => (n < 10000 ? Math.round(n).toLocaleString("en") : compact.format(n).replace("K", "k"));
const percent = (n) => `${Math.round(n)}%`;

function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120000) return `${+(ms / 1000).toFixed(1)} s`;
  return `${+(ms / 60000).toFixed(1)} min`;
}

// sum adds up the named fields of a list of samples or models.
const sum = (items, ...fields) => items.reduce((n, item) => fields.reduce((m, f) => m + (item[f] ?? 0), n), 0);
const meanWait = (points) => sum(points, "waited_ms") / (sum(points, "sent", "turned_away") || 1);
const refusals = (points) => sum(points, "throttled", "turned_away");
const lastMinute = (model) => (model.history ?? []).slice(-minute);
const rolling = (points, measure) => points.map((_, i) => measure(points.slice(Math.max(0, i + 1 - smoothing), i + 1)));

// roundUp returns the first of 1, 2, 5, 10, 20... that is at least n.
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return [1, 2, 5, 10].map((step) => step * power).find((top) => top >= n);
}

// write leaves unchanged text alone, so that it can be selected.
function write(parent, selector, text) {
  const element = parent.querySelector(selector);
  if (element.textContent !== text) element.textContent = text;
}

// fill gives parent one copy of a template for each item, and draws the items.
function fill(parent, template, items, draw) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) {
    parent.append(document.getElementById(template).content.firstElementChild.cloneNode(true));
  }
  items.forEach((item, i) => draw(parent.children[i], item));
}

let samples = minute; // across a chart; it grows with the history

function drawChart(figure, chart) {
  const { values, format } = chart;
  const top = chart.top ?? roundUp(Math.max(chart.least, ...values));
  const x = (age) => (100 - (100 * age) / (samples - 1)).toFixed(2);
  const y = (value) => Math.max(0, 100 - (100 * value) / top).toFixed(1);
  const path = (list) => list.map((v, i) => `${i ? "L" : "M"}${x(list.length - 1 - i)} ${y(v)}`).join("");
  const line = path(values);
  figure.dataset.tone = chart.tone;
  figure.classList.toggle("flat", Boolean(chart.flat));
  figure.querySelector(".line").setAttribute("d", line);
  figure.querySelector(".area").setAttribute("d", line && `${line}V100H${x(values.length - 1)}Z`);
  figure.querySelector(".dashed").setAttribute("d", path(chart.pace ?? []));
  write(figure, ".legend", chart.pace?.length ? `pace: ${percent(chart.pace.at(-1))} of its rate` : "");
  write(figure, ".title", chart.title);
  write(figure, ".span", `${samples / minute} min ago`);
  write(figure, ".top", format(top));

  // Under the pointer, the caption shows that moment in place of the present.
  const plot = figure.querySelector(".plot");
  const caption = () => {
    const age = Math.round((1 - plot.pointer) * (samples - 1));
    const past = values[values.length - 1 - age];
    figure.querySelector(".cursor").setAttribute("d", past === undefined ? "" : `M${x(age)} 0V100`);
    write(figure, "strong", past === undefined ? chart.value : format(past));
    write(figure, ".note", past === undefined ? chart.note : `${age} s ago`);
  };
  plot.onpointermove = plot.onpointerleave = (event) => {
    const box = plot.getBoundingClientRect();
    plot.pointer = event.type === "pointermove" ? (event.clientX - box.left) / box.width : undefined;
    caption();
  };
  caption();
}

// pace is the recent rate of the models' calls or tokens, in percent of a limit's rate.
function pace(limit, models) {
  const histories = models.map((model) => model.history ?? []);
  const length = Math.max(...histories.map((history) => history.length));
  const amounts = Array.from({ length }, (_, i) => ({ n: sum(histories.map((h) => h.at(i - length) ?? {}), ...unitFields[limit.unit]) }));
  return rolling(amounts, (span) => (100 * sum(span, "n")) / smoothing / limit.rate);
}

function limitChart(limit, models) {
  const use = (100 * limit.used) / limit.capacity;
  const chart = { title: limit.name, values: limit.history ?? [], top: 100, format: percent, tone: use >= 90 ? "warn" : "water" };
  if (limit.per_user) return { ...chart, flat: true, value: "", note: "counted for each user alone · declared" };
  const note = `${count(limit.used)} of ${count(limit.capacity)} ${limit.unit === "concurrent" ? "in use" : "spent"} · ${sources[limit.source]}`;
  return { ...chart, value: percent(use), note, pace: limit.rate && pace(limit, models) };
}

function trafficCharts(model) {
  const points = model.history ?? [];
  const recent = lastMinute(model);
  return [
    {
      title: "Waiting calls", value: count(model.waiting), note: `${count(model.in_flight)} in flight`,
      values: points.map((p) => p.waiting ?? 0), least: 5, format: count, tone: "queue",
    },
    {
      title: "Wait time", value: duration(meanWait(recent)), note: "mean of the last minute",
      values: rolling(points, meanWait), least: 100, format: duration, tone: "queue",
    },
    {
      title: "Refusals", value: count(refusals(recent)),
      note: `last minute: ${count(sum(recent, "throttled"))} by provider, ${count(sum(recent, "turned_away"))} unsent`,
      values: points.map((p) => refusals([p])), least: 5, format: count, tone: refusals(recent) ? "bad" : "quiet",
    },
  ];
}

function drawModel(card, model) {
  const recent = lastMinute(model);
  const failed = sum(recent, "failed");
  card.dataset.cause = model.cause;
  write(card, "h3", model.name || "(no model)");
  write(card, ".sentence", model.sentence);
  write(card, ".pace", `last minute: ${count(sum(recent, "sent"))} sent · ${count(sum(recent, "input", "output"))} tokens${failed ? ` · ${count(failed)} failed` : ""}`);
  fill(card.querySelector(".limits"), "chart", (model.limits ?? []).map((l) => limitChart(l, [model])), drawChart);
  fill(card.querySelector(".traffic"), "chart", trafficCharts(model), drawChart);
}

function drawAccount(section, account) {
  const [host, ...key] = account.name.split("/");
  write(section, ".host", host);
  write(section, ".key", key.length ? `account ${key.join("/")}` : "");
  section.querySelector(".shared").hidden = !account.limits;
  fill(section.querySelector(".shared .charts"), "chart", (account.limits ?? []).map((l) => limitChart(l, account.models)), drawChart);
  fill(section.querySelector(".models"), "model", account.models, drawModel);
}

function draw(status) {
  const models = status.accounts.flatMap((account) => account.models);
  const recent = models.flatMap(lastMinute);
  const longest = Math.max(1, ...models.map((model) => model.history?.length ?? 0));
  samples = Math.min(status.samples, Math.ceil(longest / minute) * minute);

  const totals = [
    ["Sent / min", count(sum(recent, "sent"))],
    ["Tokens / min", count(sum(recent, "input", "output"))],
    ["In flight", count(sum(models, "in_flight"))],
    ["Waiting", count(sum(models, "waiting"))],
    ["Mean wait", duration(meanWait(recent))],
    ["Refusals / min", count(refusals(recent))],
  ];
  fill(document.getElementById("totals"), "total", totals, (cell, [name, value]) => {
    write(cell, "dt", name);
    write(cell, "dd", value);
  });
  fill(document.getElementById("accounts"), "account", status.accounts, drawAccount);

  const empty = document.getElementById("empty");
  if (empty.hidden !== models.length > 0) {
    empty.hidden = models.length > 0;
    document.getElementById("routes").open = !empty.hidden;
  }
  fill(document.querySelector("#routes ul"), "route", status.routes, (row, route) => {
    write(row, "code", `${location.origin}${status.guarded ? "/token/TOKEN" : ""}/${route.name}`);
    write(row, "span", `→ ${route.address}`);
  });
}

async function fetchStatus() {
  // Built from its parts, because fetch refuses an address with a password in it.
  const reply = await fetch(`${location.origin}${location.pathname}status.json`, { signal: AbortSignal.timeout(5000) });
  return reply.ok ? reply.json() : null;
}

for (;;) {
  if (!document.hidden) {
    const status = await fetchStatus().catch(() => null);
    document.body.classList.toggle("stale", !status);
    write(document, "#connection", status ? "Live" : "Not connected");
    if (status) draw(status);
  }
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
