// Draws status.json once a second.

import { drawChart, fitCharts, lastMinute, limitChart, trafficCharts } from "./charts.js";
import { arrange, fill, isReading, write } from "./dom.js";
import { ago, count, oldest, percent, phrases, plural, sum } from "./format.js";

const refreshPeriod = 1000; // ms
const fetchTimeout = 4000; // ms
const fewModels = 3; // Up to this many in an account show their charts unasked.
const shownQueues = 6;
const keptEnd = 10; // letters of a name in the top line
const news = 60e9; // ns for which an error is drawn in red

const byId = (id) => document.getElementById(id);
const modelName = (name = "") => (name === "*" ? "(any model)" : name || "(no model)");
const byName = (a, b) => a.name.localeCompare(b.name) || b.priority - a.priority;
const inTrouble = (item) => item.level === "error" || item.level === "warning";

let status; // as it was last heard
let heardAt;

// The top line.

function verdictOf(models) {
  const [first, ...rest] = status.findings;
  if (first) {
    const more = (first.alike ?? 0) + rest.filter(inTrouble).length;
    const where = phrases(first.account && `at ${first.account.split("/")[0]}`, more && `and ${count(more)} more`);
    return { ...first, name: first.account && modelName(first.model), where };
  }
  if (status.accounts.length === 0) {
    return { level: "idle", headline: "No calls yet", sentence: "The proxy is running, and nothing is wrong." };
  }
  const recent = models.flatMap(lastMinute);
  const errors = sum(recent, "errors");
  const processes = status.accounts.flatMap((account) => account.processes ?? []);
  const others = new Set(processes.filter((process) => !process.self).map((process) => process.name)).size;
  const sentences = [
    `${plural(sum(recent, "accepted"), "call was", "calls were")} answered in the last minute, and none is waiting.`,
    errors && `That minute also had ${plural(errors, "error")}.`,
    others && `${plural(others, "other process shares", "other processes share")} the quota.`,
  ];
  return { level: "ok", headline: "Nothing is wrong", sentence: sentences.filter(Boolean).join(" ") };
}

function drawVerdict({ level, headline, name = "This proxy", where = "", sentence }, hasDetails) {
  const verdict = byId("verdict");
  verdict.dataset.level = level;
  write(verdict, "h2", headline);
  // A name that does not fit loses its middle, since names often differ only at their end.
  const letters = [...name];
  write(verdict, ".name :first-child", letters.slice(0, -keptEnd).join(""));
  write(verdict, ".name :last-child", letters.slice(-keptEnd).join(""));
  write(verdict, ".where", where);
  write(verdict, "p", sentence);
  verdict.title = sentence;
  verdict.querySelector("button").hidden = !hasDetails;
  document.title = { error: "Error · Sluice", warning: "Warning · Sluice" }[level] ?? "Sluice";
}

function showWorst() {
  draw(true);
  const [worst] = status.findings;
  if (!worst) return;
  const named = (parent, selector, name) => [...parent.querySelectorAll(selector)].find((e) => e.dataset.name === name);
  const account = named(document, ".account", worst.account);
  const card = account ? named(account, ".model", worst.model ?? "") : byId("own");
  card.open = true;
  card.scrollIntoView();
}

function drawTotals(models) {
  const recent = models.flatMap(lastMinute);
  const age = (field) => oldest(Math.max(0, ...models.map((model) => model[field])));
  const totals = [
    { name: "Answered / min", value: sum(recent, "accepted") },
    { name: "Tokens / min", value: sum(recent, "input", "output") },
    { name: "Errors / min", value: sum(recent, "errors"), bad: true },
    { name: "In flight", value: sum(models, "in_flight"), note: age("oldest_in_flight_ns") },
    { name: "Waiting", value: sum(models, "waiting"), note: age("oldest_wait_ns") },
  ];
  fill(byId("totals"), "total", totals, (cell, { name, value, note = "", bad = false }) => {
    write(cell, "dt", name);
    write(cell, "span", count(value));
    write(cell, "small", note);
    cell.classList.toggle("bad", bad && value > 0);
  });
}

// Accounts and models.

function drawErrors(list, errors) {
  fill(list, "error", errors, (row, error) => {
    write(row, "strong", `${count(error.count)} ×`);
    row.classList.toggle("bad", error.ago_ns < news);
    write(row, ".title", error.title);
    write(row, "time", ago(error.ago_ns));
    write(row, ".message", error.message);
  });
}

// drawLimits charts the limits, and only names those that each user has for themselves.
function drawLimits(card, limits, models) {
  const charts = limits.filter((limit) => !limit.per_user).map((limit) => limitChart(limit, models));
  const perUser = limits.filter((limit) => limit.per_user);
  fill(card.querySelector(".charts"), "chart", charts, drawChart);
  fill(card.querySelector(".chips"), "chip", perUser, (chip, limit) => write(chip, "", limit.name));
}

function drawModel(card, model, { open, mayMove }) {
  const isNew = !card.querySelector("h3").textContent;
  if (open && (isNew || mayMove) && !card.wasOpened) {
    card.open = card.wasOpened = true; // Only once, since the reader may close it.
  }
  const tokens = sum(lastMinute(model), "input", "output");
  const answered = sum(lastMinute(model), "accepted");
  const rates = [`${count(answered)} calls/m`, `${count(tokens)} tokens/m`];
  write(card, "h3", modelName(model.name));
  write(card, ".sentence span", model.sentence);
  card.querySelector(".sentence").title = model.sentence;
  write(card, ".pace", phrases(...rates, `${count(model.in_flight)} in flight`));
  card.ontoggle = () => {
    if (!card.open) return;
    drawLimits(card, model.limits ?? [], [model]);
    fill(card.querySelector(".traffic"), "chart", trafficCharts(model), drawChart);
    drawErrors(card.querySelector(".errors"), model.errors ?? []);
  };
  card.ontoggle();
}

// drawParties lists users, processes or waiting calls.
function drawParties(section, parties) {
  fill(section.querySelector("ul"), "party", parties, (row, party) => {
    write(row, ".name", party.name);
    write(row, ".tags", phrases(party.tier, party.priority && `priority ${party.priority}`));
    write(row, "strong", party.value);
    write(row, ".note", party.note);
    row.querySelector(".bar").hidden = party.share === undefined;
    row.querySelector("i").style.width = `${party.share ?? 0}%`;
  });
}

// withShares gives each party its share of the tokens, or of the calls if no tokens were reported.
function withShares(parties) {
  const field = sum(parties, "tokens") > 0 ? "tokens" : "calls";
  const total = sum(parties, field) || 1;
  return parties.map((party) => {
    const share = (100 * party[field]) / total;
    const note = phrases(plural(party.calls, "call"), plural(party.tokens, "token"), party.note);
    return { ...party, share, value: percent(share), note };
  });
}

function drawSharing(aside, account) {
  // Rows are in the order of their names, because shares overtake each other all the time.
  const all = account.users ?? [];
  const users = [
    ...all.filter((user) => !user.others).map((user) => ({ ...user, name: user.name || "(no user)" })).sort(byName),
    ...all.filter((user) => user.others).map((rest) => ({ ...rest, name: plural(rest.others, "other user") })),
  ];
  drawParties(aside.querySelector(".users"), withShares(users));
  aside.querySelector(".users").hidden = users.length === 0;

  const processes = (account.processes ?? []).map((process) => ({
    ...process,
    name: process.self ? "This proxy" : process.name || "(unnamed)",
    priority: process.self ? 0 : process.priority,
    note: `${count(process.in_flight)} in flight`,
  }));
  const others = processes.filter((process) => !process.self);
  drawParties(aside.querySelector(".processes"), withShares(processes.sort(byName)));
  aside.querySelector(".processes").hidden = others.length === 0;

  const waiting = [...(account.queue ?? []), ...others.filter((process) => process.waiting)];
  const queues = waiting.sort((a, b) => b.waiting - a.waiting).slice(0, shownQueues).map((queue) => ({
    ...queue,
    name: queue.name || queue.user || "(no user)",
    value: plural(queue.waiting, "call"),
    note: phrases(modelName(queue.model), queue.for, oldest(queue.oldest_wait_ns)),
  }));
  const unlisted = sum([...account.models, ...others], "waiting") - sum(queues, "waiting");
  const more = unlisted > 0 ? `and ${plural(unlisted, "more call")}` : "";
  drawParties(aside.querySelector(".queue"), queues);
  write(aside, ".queue p", queues.length ? more : "No call is waiting.");
}

function drawAccount(section, account, mayMove) {
  const [host, ...key] = account.name.split("/");
  write(section, ".host", host);
  write(section, ".key", key.length ? `account ${key.join("/")}` : "");
  const few = account.models.filter((model) => model.level !== "idle").length <= fewModels;
  const worst = account.models.slice(0, fewModels).filter(inTrouble);
  arrange({
    list: section.querySelector(".models"),
    fold: section.querySelector(".idle-models"),
    template: "model",
    noun: "model",
    items: account.models,
    mayMove,
    draw(card, model) {
      drawModel(card, model, { open: worst.includes(model) || (few && model.level !== "idle"), mayMove });
    },
  });
  const shared = section.querySelector(".shared");
  shared.hidden = !account.limits;
  drawLimits(shared, account.limits ?? [], account.models);
  drawSharing(section.querySelector("aside"), account);
}

// The proxy's own troubles and addresses.

function drawOwn() {
  const own = byId("own");
  own.hidden = status.notices.length + status.refusals.length === 0;
  fill(own.querySelector(".findings"), "finding", status.notices, (row, finding) => {
    row.dataset.level = finding.level;
    write(row, "span", `${finding.headline}. ${finding.sentence}`);
  });
  drawErrors(own.querySelector(".errors"), status.refusals);
}

const baseURL = (route, token) => `${location.origin}${status.guarded ? `/token/${token}` : ""}/${route.name}`;

// firstCall returns a command that works as it stands, and says what it needs from the shell.
function firstCall(route, model) {
  // If the page's address lacks the token, its reader has typed it as a password.
  const [, token] = location.pathname.match(/^\/token\/([\w-]+)\//) ?? [];
  const url = baseURL(route, token ?? "${SLUICE_TOKEN:?}");
  const needsToken = status.guarded && !token ? " Set SLUICE_TOKEN to this proxy's token first." : "";
  if (route.url_variable) {
    return {
      command: `export ${route.url_variable}=${url}`,
      hint: `Run this in the shell that starts your program. Its calls then appear here, with its own key.${needsToken}`,
    };
  }
  const body = JSON.stringify({ model: model || "MODEL", messages: [{ role: "user", content: "Hello" }] });
  const headers = `-H "Authorization: Bearer $${route.key_variable}" -H 'Content-Type: application/json'`;
  return {
    command: `curl ${url}${route.chat_path} ${headers} -d '${body.replaceAll("'", "\\u0027")}'`,
    hint: `Name a model, and run this. If the upstream needs a key, put it in ${route.key_variable}.${needsToken}`,
  };
}

function drawRoutes() {
  fill(document.querySelector("#routes ul"), "route", status.routes, (row, route) => {
    write(row, "code", baseURL(route, "TOKEN"));
    write(row, "span", `→\u00A0${route.address}`);
  });
  const select = document.querySelector("#empty select");
  fill(select, "option", status.routes, (option, route) => write(option, "", route.name));
  const route = status.routes[Math.max(0, select.selectedIndex)];
  const model = document.querySelector("#empty input");
  const { command, hint } = firstCall(route, model.value.trim());
  model.hidden = Boolean(route.url_variable);
  write(byId("empty"), "code", command);
  write(byId("empty"), "p", hint);
}

async function copyCommand({ target: button }) {
  const code = document.querySelector("#empty code");
  getSelection().selectAllChildren(code);
  // Plain HTTP from another machine has no clipboard. The text is selected all the same.
  const copied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  if (copied) getSelection().empty();
  write(button, "", copied ? "Copied" : "Selected");
  setTimeout(() => write(button, "", "Copy"), 2 * refreshPeriod);
}

function draw(mayMove) {
  const models = status.accounts.flatMap((account) => account.models);
  const empty = status.accounts.length === 0;
  if (empty && byId("empty").hidden) byId("routes").open = true;
  byId("empty").hidden = !empty;
  byId("totals").hidden = empty;
  fitCharts(models);
  drawVerdict(verdictOf(models), status.findings.length > 0);
  drawTotals(models);
  arrange({
    list: byId("accounts"),
    fold: byId("idle-accounts"),
    template: "account",
    noun: "account",
    items: status.accounts,
    mayMove,
    draw: (section, account) => drawAccount(section, account, mayMove),
  });
  drawOwn();
  drawRoutes();
}

// fetchStatus returns the status, or else a verdict that says why there is none.
async function fetchStatus() {
  // The address is built from its parts, because fetch refuses one with a password in it.
  const address = `${location.origin}${location.pathname}status.json`;
  try {
    const reply = await fetch(address, { signal: AbortSignal.timeout(fetchTimeout) });
    if (reply.ok) return { latest: await reply.json() };
    // A proxy that has no token any more knows no path that starts with one.
    if (["token", "host", "no-route"].includes(reply.headers.get("Sluice-Error"))) {
      return { headline: "The token is refused", sentence: "The proxy's token has changed. Open this page anew." };
    }
  } catch {
    // The verdict below covers that.
  }
  return { headline: "Not connected", sentence: "The proxy does not answer." };
}

async function refresh() {
  const { latest, headline, sentence } = await fetchStatus();
  document.body.classList.toggle("stale", !latest);
  if (latest) {
    status = { accounts: [], notices: [], refusals: [], ...latest };
    heardAt = new Date();
    draw(!isReading());
    return;
  }
  const since = heardAt ? ` What you see is from ${heardAt.toLocaleTimeString()}.` : "";
  drawVerdict({ level: "error", headline, sentence: sentence + since }, false);
}

document.querySelector("#verdict button").onclick = showWorst;
document.querySelector("#empty button").onclick = copyCommand;
byId("empty").oninput = drawRoutes;
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, refreshPeriod));
}
