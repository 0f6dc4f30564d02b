
"use strict";
// Lists the rows, finds one and draws it. The user's text only ever becomes textContent.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("rows").textContent);
const lowered = data.labels.map((label) => label.toLowerCase());
const everyRow = [...data.labels.keys()];
const isLoss = data.total === "loss";
const MOST_MATCHES = 8;
const PAGE = 10;
const WIDEST_REST = 4; // times the features' path, beyond which the others leave the scale
let current = 0;
// Once the reader has used the list, Previous and Next follow it.
const list = { by: 1, direction: -1, start: 0, rows: [], isFollowed: false };

const output = () => data.outputs[byId("output")?.selectedIndex ?? 0];
const count = (number) => number.toLocaleString("en-US");
const sentence = (text) => text[0].toUpperCase() + text.slice(1);

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function addButton(parent, text, act) {
  const button = Object.assign(add(parent, "button", text), { type: "button" });
  button.addEventListener("click", act);
  return button;
}

// A row's steps, and its numbers with the decimals that give the largest step three digits.
function read(row) {
  const { steps, end, amounts, totals } = output();
  const all = steps[row].map(([text, value, margin = 0]) => ({ name: data.texts[text], value, margin }));
  const largest = Math.abs(all[0].value) > 1e-12 * Math.abs(end[row]) ? all[0].value : end[row];
  const [size, suffix] = [[1e12, "tn"], [1e9, "bn"], [1e6, "M"]].find(([size]) => Math.abs(largest) >= Math.max(size, 1e7)) ?? [1, ""];
  const digits = Math.min(20, Math.max(0, 2 - Math.floor(Math.log10(Math.abs(largest) / size || 1))));
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  const write = (value, [before, after], signDisplay) =>
    value === null ? "undefined"
    : (value / size).toLocaleString("en-US", { ...options, signDisplay })
        .replace(/^[+-]?/, (sign) => sign.replace("-", "−") + before) + suffix + after;
  return {
    all,
    shows: ({ value }) => Math.abs(value) >= 0.5 * size * 10 ** -digits,
    total: (value) => write(value, totals, "negative"),
    amount: (value) => write(value, amounts, "exceptZero"),
    margin: (value) => `± ${write(Math.max(value, size * 10 ** -digits), amounts, "never")}`,
  };
}

function addAmount(parent, tag, { value, margin }, format) {
  const cell = add(parent, tag, format.amount(value), "number");
  if (margin) add(cell, "small", ` ${format.margin(margin)}`);
}

function listReasons(holder, sign, format) {
  const reasons = format.all.filter((step) => sign * step.value > 0 && format.shows(step));
  holder.replaceChildren();
  for (const reason of reasons.slice(0, data.mostReasons)) {
    const item = add(holder, "li");
    add(item, "span", reason.name);
    addAmount(item, "b", reason, format);
    if (reason.margin >= Math.abs(reason.value)) add(item, "small", "This estimate is so rough that it may push the other way.");
  }
  if (!reasons.length) add(holder, "li", "Nothing");
}

// The features that show, then the others. Of a loss, those that help must not hide those that harm.
function pathOf(row, format) {
  const { restUp, restDown, gap } = output();
  const largest = format.all.slice(0, data.mostSteps);
  const features = largest.filter(format.shows);
  const small = largest.slice(features.length).map(({ value }) => value);
  const up = small.reduce((sum, value) => sum + Math.max(value, 0), restUp[row]);
  const down = small.reduce((sum, value) => sum + Math.min(value, 0), restDown[row]);
  const left = data.nFeatures - features.length;
  const others = isLoss
    ? [{ name: "other features that raised it", value: up }, { name: "other features that lowered it", value: down }]
    : [{ name: left === 1 ? "1 other feature" : `sum of ${count(left)} other features`, value: up + down }];
  return [features, [...others, { name: "not attributed", value: gap?.[row] ?? 0 }].filter(format.shows)];
}

function drawWaterfall([features, others], [base, end], notes, format) {
  let level = base;
  const lines = [...features, ...others].map((step) => ({ margin: 0, ...step, from: level, to: (level += step.value) }));
  const ends = (some) => [base, ...some.flatMap(({ to, margin }) => [to - margin, to + margin])];
  const width = (values) => Math.max(...values) - Math.min(...values);
  const [near, whole] = [ends(lines.slice(0, features.length)), [end, ...ends(lines)]];
  const reach = width(near) && width(whole) > WIDEST_REST * width(near) ? near : whole;
  const place = (value) => (100 * (value - Math.min(...reach))) / (width(reach) || 1);
  const body = byId("waterfall").tBodies[0];
  body.replaceChildren();

  function mark(track, kind, ...values) {
    const [left, right] = values.map(place).sort((a, b) => a - b);
    if (right < -0.01 || left > 100.01) return;
    const { style, classList } = add(track, "i", "", kind);
    style.left = `${Math.max(left, 0)}%`;
    style.width = `${Math.min(right, 100) - Math.max(left, 0)}%`;
    classList.toggle("cut-left", left < -0.01);
    classList.toggle("cut-right", right > 100.01);
  }
  function line(name, className) {
    const row = add(body, "tr", "", className);
    add(row, "th", name).scope = "row";
    return [row, add(row, "td", "", "track")];
  }
  function total(name, value) {
    const [row, track] = line(name, "end");
    add(row, "td", format.total(value), "number");
    mark(track, "level", value, value);
  }
  total(`base value${notes[0]}`, base);
  for (const step of lines) {
    const [row, track] = line(step.name);
    addAmount(row, "td", step, format);
    mark(track, step.value > 0 ? "up" : "down", step.from, step.to);
    if (step.margin) mark(track, "margin", step.to - step.margin, step.to + step.margin);
  }
  total(data.total + notes[1], end);
}

function show(row) {
  current = row;
  const { subject, scale, isLinked, base, end, plainBase, plainEnd, rank } = output();
  const format = read(row);
  const [from, to] = isLinked
    ? [data.texts[plainBase[row]], data.texts[plainEnd[row]]]
    : [format.total(base[row]), format.total(end[row])];
  byId("detail").hidden = false;
  byId("row-title").textContent = `Row ${data.labels[row]}`;
  byId("row-summary").textContent = [
    ...data.outcomes.map(({ title, texts }) => `${title}: ${texts[row]}.`),
    `The ${subject} is ${to}, against a base value of ${from}.`,
    `From the highest, this row is number ${count(rank[row])} of ${count(data.nRows)}.`,
    !isLinked && (isLoss || scale.startsWith(subject)) ? "" : `The scale of the numbers below: ${scale}.`,
  ].join(" ");
  listReasons(byId("raising"), 1, format);
  listReasons(byId("lowering"), -1, format);
  const notes = [from, to].map((text) => (isLinked ? ` (${text})` : ""));
  drawWaterfall(pathOf(row, format), [base[row], end[row]], notes, format);
}

function columns() {
  const { subject, plainEnd, rank, steps } = output();
  const reason = (row) => (steps[row][0][1] ? data.texts[steps[row][0][0]] : "");
  return [
    { title: "Row", key: (row) => row },
    { title: sentence(subject), text: (row) => data.texts[plainEnd[row]], key: (row) => -rank[row], kind: "figure" },
    ...data.outcomes.map(({ title, texts, order }, k) => (
      { title, text: (row) => texts[row], key: (row) => order[row], kind: k < 2 ? "figure" : "figure spare" }
    )),
    { title: "Largest contribution", text: reason, key: reason, kind: data.outcomes.length ? "spare" : "" },
  ];
}

function sortList() {
  const keys = everyRow.map(columns()[list.by].key);
  list.rows = [...everyRow].sort((a, b) => list.direction * ((keys[a] > keys[b]) - (keys[a] < keys[b])));
  const head = byId("list").tHead;
  head.replaceChildren();
  const line = add(head, "tr");
  columns().forEach(({ title, kind = "" }, k) => {
    const cell = Object.assign(add(line, "th", "", kind), { scope: "col" });
    if (k === list.by) cell.setAttribute("aria-sort", list.direction > 0 ? "ascending" : "descending");
    addButton(cell, title, () => {
      const direction = k === list.by ? -list.direction : kind.includes("figure") ? -1 : 1;
      Object.assign(list, { by: k, direction, isFollowed: true });
      sortList();
      head.querySelectorAll("button")[k].focus();
    });
  });
  drawList(0);
}

function drawList(start) {
  list.start = start;
  const [body, rows] = [byId("list").tBodies[0], list.rows.slice(start, start + PAGE)];
  body.replaceChildren();
  for (const row of rows) {
    const line = add(body, "tr");
    line.dataset.row = row;
    Object.assign(add(add(line, "td"), "button", data.labels[row]), { type: "button" });
    for (const { text, kind } of columns().slice(1)) add(line, "td", text(row), kind);
    line.addEventListener("click", () => {
      list.isFollowed = true;
      choose(row);
      byId("next").focus({ preventScroll: true });
      byId("row").scrollIntoView();
    });
  }
  byId("earlier").disabled = !start;
  byId("later").disabled = start + PAGE >= list.rows.length;
  byId("page").textContent = `${count(start + 1)} to ${count(start + rows.length)} of ${count(list.rows.length)}`;
  markInList();
}

function markInList() {
  for (const line of byId("list").tBodies[0].rows) {
    line.classList.toggle("chosen", !byId("detail").hidden && +line.dataset.row === current);
  }
}

function rowsCalled(label) {
  const exact = everyRow.filter((row) => data.labels[row] === label);
  return exact.length ? exact : everyRow.filter((row) => lowered[row] === label.trim().toLowerCase());
}

// Only the label itself shows a row, or another would pass for the one asked for.
function search(typed, nth = 0) {
  if (byId("search").value !== typed) byId("search").value = typed;
  const [found, wanted] = [rowsCalled(typed), typed.trim().toLowerCase()];
  const isFound = found[nth] !== undefined;
  const like = isFound || !wanted ? [] : everyRow.filter((row) => lowered[row].includes(wanted));
  byId("detail").hidden = true;
  if (isFound) show(found[nth]);
  byId("status").textContent =
    isFound && found.length > 1 ? `Showing number ${nth + 1} of the ${count(found.length)} rows here with this label.`
    : isFound ? `Showing row ${data.labels[current]}.`
    : wanted ? `No row on this page has that label.${like.length ? " These contain it:" : ""}`
    : "Type the label of a row.";
  byId("matches").replaceChildren();
  (found.length > 1 ? found : like).slice(0, MOST_MATCHES).forEach((row, k) => {
    addButton(byId("matches"), data.labels[row] + (found.length > 1 ? ` (${k + 1})` : ""), () => choose(row));
  });
  markInList();
}

function choose(row) {
  search(data.labels[row], rowsCalled(data.labels[row]).indexOf(row));
  remember();
}

function step(by) {
  const rows = list.isFollowed ? list.rows : everyRow;
  choose(rows.at((rows.indexOf(current) + by) % rows.length));
}

function showOutput() {
  const chosen = byId("output")?.selectedIndex ?? 0;
  document.querySelectorAll("[data-output]").forEach((part, k) => (part.hidden = k !== chosen));
  sortList();
  if (!byId("detail").hidden) show(current);
}

// The address is the one record of what is shown, so Back, a reload and a link all agree.
function remember() {
  const state = new URLSearchParams({ row: byId("search").value });
  const twin = rowsCalled(byId("search").value).indexOf(current);
  if (twin > 0) state.set("nth", twin + 1);
  if (byId("output")) state.set("output", byId("output").value);
  history.replaceState(null, "", `#${state}`);
}

function restore() {
  const state = new URLSearchParams(location.hash.slice(1));
  if (byId("output")) {
    const place = [...byId("output").options].findIndex(({ value }) => value === state.get("output"));
    byId("output").selectedIndex = Math.max(0, place);
  }
  showOutput();
  search(state.get("row") ?? data.labels[0], (state.get("nth") ?? 1) - 1);
  return state.has("row");
}

byId("search").addEventListener("input", () => (search(byId("search").value), remember()));
byId("search").form.addEventListener("submit", (event) => event.preventDefault());
byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
byId("earlier").addEventListener("click", () => drawList(list.start - PAGE));
byId("later").addEventListener("click", () => drawList(list.start + PAGE));
byId("output")?.addEventListener("change", () => (showOutput(), remember()));
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    byId(link.hash.slice(1)).scrollIntoView();
  });
}
addEventListener("hashchange", restore);
// Someone who follows a link wants its row. After a reload the browser keeps the place.
if (restore() && current && performance.getEntriesByType("navigation")[0]?.type === "navigate") byId("row").scrollIntoView();
