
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
    const item = add(list, "li", `${data.texts[text]} `);
    add(item, "b", format(value, "exceptZero"));
    if (inDoubt) add(item, "small", "Too close to call, given the sampling error");
  }
  if (!reasons.length) add(list, "li", "Nothing", "none");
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

function choose(row) {
  show(row);
  byId("search").value = data.labels[current];
  byId("status").textContent = `Showing row ${data.labels[current]}.`;
}

// The label itself comes first, then the same in another case, then those that contain it.
function search() {
  const typed = byId("search").value;
  const wanted = typed.trim().toLowerCase();
  const distance = (row) => (data.labels[row] !== typed) + (lowered[row] !== wanted);
  const found = [...lowered.keys()].filter((row) => lowered[row].includes(wanted));
  found.sort((a, b) => distance(a) - distance(b));
  byId("matches").replaceChildren();
  if (!found.length) {
    byId("detail").hidden = true; // or another row would pass for the one asked for
    byId("status").textContent = "No row on this page has that label.";
    return;
  }
  show(found[0]);
  const others = wanted && found.length > 1 ? ` ${found.length.toLocaleString("en-US")} labels match.` : "";
  byId("status").textContent = `Showing row ${data.labels[current]}.${others}`;
  for (const row of others ? found.slice(0, MOST_MATCHES) : []) {
    const button = add(byId("matches"), "button", data.labels[row]);
    button.type = "button";
    button.addEventListener("click", () => choose(row));
  }
}

function showOutput() {
  const chosen = byId("output").selectedIndex;
  document.querySelectorAll("[data-output]").forEach((part, k) => (part.hidden = k !== chosen));
  if (!byId("detail").hidden) show(current);
}

byId("search").addEventListener("input", search);
byId("search").form.addEventListener("submit", (event) => event.preventDefault());
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).addEventListener("click", () => {
    byId("matches").replaceChildren();
    choose(current + step);
  });
}
byId("output")?.addEventListener("change", showOutput);
search();
if (byId("output")) showOutput(); // a reload may have kept the choice
