
"use strict";
// Finds a row and draws it. The user's text only ever becomes textContent.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("rows").textContent);
const lowered = data.labels.map((label) => label.toLowerCase());
const MOST_MATCHES = 8;
let current = 0;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// With the decimals that give the row's largest step three digits.
function formatter(largest) {
  const digits = Math.min(20, Math.max(0, 2 - Math.floor(Math.log10(largest || 1))));
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return (value, signDisplay = "auto") =>
    value === null ? "undefined" : value.toLocaleString("en-US", { ...options, signDisplay }).replace("-", "−");
}

function inPlainTerms(link, value) {
  const plain = (x) => x.toLocaleString("en-US", { maximumSignificantDigits: 3 });
  if (link === "logit") return ` (a probability of ${plain(100 / (1 + Math.exp(-value)))} %)`;
  return link === "log" ? ` (${plain(Math.exp(value))} without the logarithm)` : "";
}

function listReasons(list, reasons, format) {
  list.replaceChildren();
  for (const [text, value, , inDoubt] of reasons) {
    const item = add(list, "li");
    add(item, "span", data.texts[text]);
    add(item, "b", format(value, "exceptZero"));
    if (inDoubt) add(item, "small", "Too close to call, given the sampling error");
  }
  if (!reasons.length) add(list, "li", "Nothing");
}

function drawWaterfall(steps, base, end, format) {
  let level = base;
  const lines = steps.map(([name, value, margin = 0]) => ({ name, value, margin, from: level, to: (level += value) }));
  const reach = [base, end, ...lines.flatMap(({ to, margin }) => [to - margin, to + margin])];
  const low = Math.min(...reach);
  const span = Math.max(...reach) - low || 1;
  const body = byId("waterfall").tBodies[0];
  body.replaceChildren();

  function mark(track, kind, from, to) {
    const { style } = add(track, "i", "", kind);
    style.left = `${(100 * (Math.min(from, to) - low)) / span}%`;
    style.width = `${(100 * Math.abs(to - from)) / span}%`;
  }
  function line(name, number, className) {
    const row = add(body, "tr", "", className);
    add(row, "th", name).scope = "row";
    const track = add(row, "td", "", "track");
    add(row, "td", number, "number");
    return track;
  }
  mark(line("base value", format(base), "end"), "level", base, base);
  for (const { name, value, margin, from, to } of lines) {
    const track = line(name, format(value, "exceptZero") + (margin ? ` ±\u00a0${format(margin)}` : ""));
    mark(track, "link", from, from);
    mark(track, value > 0 ? "up" : "down", from, to);
    if (margin) mark(track, "margin", to - margin, to + margin);
  }
  mark(line(data.total, format(end), "end"), "level", end, end);
}

function show(row) {
  current = (row + data.labels.length) % data.labels.length;
  const output = data.outputs[byId("output")?.selectedIndex ?? 0];
  const [base, end, gap] = [output.base[current], output.end[current], output.gap?.[current] ?? 0];
  const steps = output.steps[current].map(([text, ...numbers]) => [data.texts[text], ...numbers]);
  const shown = steps.reduce((sum, [, value]) => sum + value, 0);
  if (data.others) steps.push([data.others, end - base - gap - shown]);
  if (output.gap) steps.push(["not attributed", gap]);
  const largest = Math.max(...steps.map(([, value]) => Math.abs(value)));
  const format = formatter(largest > 1e-12 * Math.abs(end) ? largest : Math.abs(end));

  byId("detail").hidden = false;
  byId("row-title").textContent = `Row ${data.labels[current]}`;
  byId("row-summary").textContent =
    `Its ${data.total} is ${format(end)}${inPlainTerms(output.link, end)}, against a base value of ` +
    `${format(base)}${inPlainTerms(output.link, base)}. Scale: ${output.scale}.`;
  listReasons(byId("raising"), output.raising[current], format);
  listReasons(byId("lowering"), output.lowering[current], format);
  drawWaterfall(steps, base, end, format);
}

// The address is the one record of what is shown, so Back, a reload and a link all agree.
function remember() {
  const state = new URLSearchParams();
  if (!byId("detail").hidden) {
    state.set("row", data.labels[current]);
    const twin = rowsCalled(data.labels[current]).indexOf(current);
    if (twin) state.set("nth", twin + 1);
  }
  if (byId("output")) state.set("output", byId("output").value);
  history.replaceState(null, "", `#${state}`);
}

function restore() {
  const state = new URLSearchParams(location.hash.slice(1));
  if (byId("output")) {
    const place = [...byId("output").options].findIndex(({ value }) => value === state.get("output"));
    byId("output").selectedIndex = Math.max(0, place);
    showOutput();
  }
  if (state.has("row")) search(state.get("row"), (state.get("nth") ?? 1) - 1);
  else search(data.labels[0]);
}

function rowsCalled(label) {
  const same = (labels, wanted) => [...labels.keys()].filter((row) => labels[row] === wanted);
  const exact = same(data.labels, label);
  return exact.length ? exact : same(lowered, label.trim().toLowerCase());
}

function choose(row) {
  const place = (row + data.labels.length) % data.labels.length;
  search(data.labels[place], rowsCalled(data.labels[place]).indexOf(place));
  remember();
}

// Only the label itself shows a row, or another would pass for the one asked for.
function search(typed, nth = 0) {
  if (byId("search").value !== typed) byId("search").value = typed;
  const [found, wanted] = [rowsCalled(typed), typed.trim().toLowerCase()];
  const isFound = found[nth] !== undefined;
  const like = isFound || !wanted ? [] : [...lowered.keys()].filter((row) => lowered[row].includes(wanted));
  const offered = found.length > 1 ? found : like;
  byId("detail").hidden = true;
  if (isFound) show(found[nth]);
  byId("status").textContent =
    found.length > 1 && isFound ? `Showing number ${nth + 1} of the ${found.length} rows here with this label.`
    : isFound ? `Showing row ${data.labels[current]}.`
    : wanted ? `No row on this page has that label.${like.length ? " These contain it:" : ""}`
    : "Type the label of a row.";
  byId("matches").replaceChildren();
  offered.slice(0, MOST_MATCHES).forEach((row, k) => {
    const button = add(byId("matches"), "button", data.labels[row] + (found.length > 1 ? ` (${k + 1})` : ""));
    button.type = "button";
    button.addEventListener("click", () => choose(row));
  });
}

function showOutput() {
  const chosen = byId("output").selectedIndex;
  document.querySelectorAll("[data-output]").forEach((part, k) => (part.hidden = k !== chosen));
  if (!byId("detail").hidden) show(current);
}

byId("search").addEventListener("input", () => search(byId("search").value));
byId("search").addEventListener("change", remember);
byId("search").form.addEventListener("submit", (event) => event.preventDefault());
byId("previous").addEventListener("click", () => choose(current - 1));
byId("next").addEventListener("click", () => choose(current + 1));
byId("output")?.addEventListener("change", () => (showOutput(), remember()));
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    byId(link.hash.slice(1)).scrollIntoView();
  });
}
addEventListener("hashchange", restore);
restore();
