// Draws the histories of limits and of traffic, which have one sample a second.

import { write } from "./dom.js";
import { count, oldest, percent, sum } from "./format.js";

const minute = 60; // samples
const smoothing = 10; // samples that a rate is taken over
const unitFields = { requests: ["sent"], tokens: ["input", "output"], input: ["input"], output: ["output"] };
const sources = {
  declared: "declared",
  headers: "from headers",
  refusal: "from a refusal",
  probed: "found by probing",
};

export const lastMinute = (model) => (model.history ?? []).slice(-minute);

// rates turns amounts into their recent rate a second.
function rates(points, ...fields) {
  return points.map((_, i) => sum(points.slice(Math.max(0, i + 1 - smoothing), i + 1), ...fields) / smoothing);
}

// roundUp returns the first of 1, 2, 5, 10, 20... that is at least n.
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return [1, 2, 5, 10].map((step) => step * power).find((top) => top >= n);
}

let samples = minute; // across a chart

// fitCharts widens all charts alike, a minute at a time, as the history grows.
export function fitCharts(models) {
  const longest = Math.max(1, ...models.map((model) => model.history?.length ?? 0));
  samples = Math.ceil(longest / minute) * minute;
}

export function drawChart(figure, chart) {
  const { format } = chart;
  const values = chart.values.slice(-samples);
  const top = chart.top ?? roundUp(Math.max(chart.least, ...values));
  const x = (age) => (100 - (100 * age) / (samples - 1)).toFixed(2);
  const y = (value) => Math.max(0, 100 - (100 * value) / top).toFixed(1);
  const path = (list) => list.map((v, i) => `${i ? "L" : "M"}${x(list.length - 1 - i)} ${y(v)}`).join("");
  const line = path(values);
  figure.dataset.tone = chart.tone;
  figure.querySelector(".line").setAttribute("d", line);
  figure.querySelector(".area").setAttribute("d", line && `${line}V100H${x(values.length - 1)}Z`);
  figure.querySelector(".dashed").setAttribute("d", path(chart.pace ?? []));
  write(figure, ".legend", chart.pace?.length ? `pace ${percent(chart.pace.at(-1))}` : "");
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
  const length = Math.max(0, ...histories.map((history) => history.length));
  const together = Array.from({ length }, (_, i) => {
    const points = histories.map((history) => history.at(i - length) ?? {});
    return { amount: sum(points, ...unitFields[limit.unit]) };
  });
  return rates(together, "amount").map((rate) => (100 * rate) / limit.rate);
}

export function limitChart(limit, models) {
  const use = (100 * limit.used) / limit.capacity;
  const verb = limit.unit === "concurrent" ? "in use" : "spent";
  return {
    title: limit.name,
    value: percent(use),
    note: `${count(limit.used)} of ${count(limit.capacity)} ${verb} · ${sources[limit.source]}`,
    values: limit.history ?? [],
    pace: limit.rate && pace(limit, models),
    top: 100,
    format: percent,
    tone: use >= 90 ? "warn" : "water",
  };
}

export function trafficCharts(model) {
  const points = model.history ?? [];
  const recent = lastMinute(model);
  const errors = sum(recent, "errors");
  const perMinute = (field) => rates(points, field).map((rate) => rate * minute);
  const formatRate = (n) => `${count(n)}/m`;
  return [
    {
      title: "Answered",
      value: count(sum(recent, "accepted")),
      note: "last minute",
      values: perMinute("accepted"),
      least: 10,
      format: formatRate,
      tone: "water",
    },
    {
      title: "Waiting",
      value: count(model.waiting),
      note: oldest(model.oldest_wait_ns) || "now",
      values: points.map((point) => point.waiting ?? 0),
      least: 5,
      format: count,
      tone: model.waiting ? "queue" : "quiet",
    },
    {
      title: "Errors",
      value: count(errors),
      note: "last minute",
      values: perMinute("errors"),
      least: 10,
      format: formatRate,
      tone: errors ? "bad" : "quiet",
    },
  ];
}
