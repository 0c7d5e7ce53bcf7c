// The backtest report.

const PAGE = 100;

function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

const data = { about: [], key: [], alarm: [], overview: [], closeUp: [] };
for (const [section, item] of (await unpack("packed-data")).trimEnd().split("\n").map((text) => JSON.parse(text))) data[section].push(item);
const [about] = data.about;
const keys = new Map(data.key.map((key) => [key.number, { ...key, shown: [] }]));
for (const { key, alarm } of data.alarm) keys.get(key).shown.push(alarm);
for (const { key, series } of data.overview) keys.get(key).series = series;
const closeUps = new Map(data.closeUp.map(({ id, series }) => [id, series]));

// Shows the first items, with a button for more.
function paged(items, render, shown = PAGE) {
  const box = el("div.paged");
  const show = () => {
    const more = { onclick: () => ((shown += PAGE), show()) };
    fill(box, render(items.slice(0, shown)), shown < items.length && el("button.more", more, `Show more of ${whole(items.length)}`));
  };
  show();
  return box;
}

// A key's whole series with the rows of its close-ups set into it, so that zooming in on an alarm shows them.
function withCloseUps(series, alarms) {
  if (!series.low) return series;
  const points = new Map(); // by row: the series that has it, and its place there
  const fits = (part) => part && Boolean(part.times) === Boolean(series.times);
  const parts = alarms.slice(0, PAGE).map((alarm) => closeUps.get(alarm.id)).filter(fits);
  const isCovered = (row) => parts.some((part) => row >= part.rows[0] && row <= part.last_row);
  const around = (row) => firstFrom(series.rows, row + 1) - 1;
  series.rows.forEach((row, at) => isCovered(row) || points.set(row, [series, at, series.times?.[at]]));
  for (const part of parts) {
    part.rows.forEach((row, at) => points.set(row, [part, at, part.times?.[at]]));
    const next = part.last_row + 1;
    if (next <= series.last_row && !points.has(next) && !isCovered(next)) points.set(next, [series, around(next), part.times?.at(-1)]);
  }
  const rows = [...points.keys()].sort((a, b) => a - b);
  const each = (read) => rows.map((row) => read(...points.get(row)));
  const lines = (which) => series.names.map((name, lane) => rows.map((row) => {
    const [from, at] = points.get(row);
    const own = from.names.indexOf(name);
    return own < 0 ? series[which][lane][around(row)] : (from[which] ?? from.mean)[own][at];
  }));
  const afterGaps = new Set([series, ...parts].flatMap((from) => (from.gaps ?? []).map((at) => from.rows[at])));
  return {
    ...series, rows, mean: lines("mean"), low: lines("low"), high: lines("high"),
    times: series.times && [...each((from, at, time) => time), series.times.at(-1)],
    gaps: rows.flatMap((row, at) => (afterGaps.has(row) ? [at] : [])),
    // A coarse point that held the alarm would repeat its peak beside the close-up.
    statistic: rows.map((row) => {
      const [from, at] = points.get(row);
      const isShared = from === series && alarms.some((alarm) => around(alarm.detected.index) === at && isCovered(alarm.detected.index));
      return isShared ? null : from.statistic[at];
    }),
    threshold: each((from, at) => from.threshold[at]),
  };
}

function verdict(key, alarm) {
  if (!key.score) return null;
  const found = key.score.changes.findIndex((row, at) => key.score.delays[at] !== null && row + key.score.delays[at] === alarm.detected.index);
  return found < 0 ? el("span.badge.bad", "false") : el("span.badge.good", `found after ${counted(key.score.delays[found], about.noun)}`);
}

function headline() {
  if (about.unjudged === about.keys) return "Too few rows to judge";
  const from = about.keys > 1 ? ` from ${counted(about.keys, "key")}` : "";
  return `${about.alarms ? counted(about.alarms, "alarm") : "No alarms"} in ${counted(about.rows, about.noun)}${from}`;
}

function introduction() {
  const rate = ({ arl, alpha, horizon }) =>
    arl ? `one false alarm in ${counted(Math.round(arl), about.noun)} of a key` : `a chance of ${alpha} of a false alarm${horizon ? ` in ${counted(horizon, about.noun)}` : ""}`;
  const methods = about.streams.map(({ detector, settings }) => `${detector} (${settings.method}), set for ${rate(settings)}.`);
  const training = Math.max(...about.streams.map((stream) => stream.settings.training));
  const { score } = about;
  const lacking = [
    [about.keys - keys.size, "key"],
    [about.alarms - data.alarm.length, "alarm"],
    [keys.size + data.alarm.length - data.overview.length - closeUps.size, "picture"],
  ].filter(([count]) => count);
  return el("section.intro",
    el("h1", headline()),
    el("p.note", methods.join(" "), about.keys > 1 && about.alarms > 0 && ` ${counted(about.changed, "key")} changed.`),
    about.unjudged > 0 && el("p.notice", `${counted(about.unjudged, "key")} had too few rows to judge: the first ${training} are only learnt from, and it takes as many again to tell.`),
    about.caveats.map((text) => el("p.notice", text)),
    lacking.length > 0 && el("p.notice", `To keep this page small, it leaves out ${lacking.map((lack) => counted(...lack)).join(", ")}. Replay fewer keys or rows to see them.`),
    score && el("div.tiles",
      tile(`${whole(score.found)} of ${whole(score.found + score.missed)}`, `changes in ${about.labels} found`, score.found && "good"),
      tile(whole(score.missed), "missed", score.missed && "bad"),
      tile(whole(score.false), "false alarms", score.false && "bad"),
      score.found > 0 && tile(counted(score.median_delay, about.noun), `median delay; longest ${whole(score.longest_delay)}`)));
}

function lists() {
  const [keyBox, alarmBox] = [el("div.list"), el("div.list")];
  const several = about.keys > 1;
  const filter = el("input", { type: "search", placeholder: "Filter by key", ariaLabel: "Filter by key", oninput: () => show() });
  const keyRow = (key) => [
    el("a", { href: `#key=${key.number}` }, keyName(key.key)), whole(key.rows), key.short ? el("span.badge", "too short to tell") : whole(key.alarms),
    ...(key.score ? [whole(key.score.delays.filter((delay) => delay === null).length)] : []),
  ];
  const alarmRow = ([key, alarm, at]) => [
    several ? keyName(key.key) : el("span.badge.count", at + 1), el("time", moment(alarm.detected)),
    [el("a", { href: `#key=${key.number}&alarm=${at}` }, alarm.summary), " ", verdict(key, alarm)],
  ];
  const show = () => {
    const found = [...keys.values()].filter((key) => key.key.toLowerCase().includes(filter.value.toLowerCase()));
    const alarms = found.flatMap((key) => key.shown.map((alarm, at) => [key, alarm, at]));
    const keyHeadings = ["Key", "#Rows", "#Alarms", ...(about.score ? ["#Missed"] : [])];
    fill(keyBox, found.length ? paged(found, (some) => table(keyHeadings, some.map(keyRow))) : empty("No key matches."));
    fill(alarmBox, alarms.length ? paged(alarms, (some) => table([several ? "Key" : "", "Raised", "What changed"], some.map(alarmRow))) : empty(found.length && found.every((key) => key.short) ? "Too short to tell." : "No alarms."));
  };
  show();
  const alarmList = el("section.card", { id: "alarms" }, el("h3", "Alarms ", el("small", whole(about.alarms))), alarmBox);
  return several ? el("div.pair", el("section.card", { id: "keys" }, el("div.toolbar", el("h3", "Keys"), filter), keyBox), alarmList) : about.alarms > 0 && alarmList;
}

function keySection(key, wanted) {
  const marks = {
    onsets: key.shown.map((alarm) => alarm.onset.index),
    alarms: key.shown.map((alarm) => alarm.detected.index),
    labelled: key.score?.changes,
    numbered: true,
  };
  const finding = key.short ? "too short to tell" : key.alarms ? counted(key.alarms, "alarm") : "no alarms";
  const card = (alarm, at) => alarmCard(alarm, closeUps.get(alarm.id), el("span.badge.count", at + 1), verdict(key, alarm));
  return [
    el("section.card", { id: "overview" },
      el("div.toolbar",
        el("h3", keyName(key.key), el("small", ` ${counted(key.rows, about.noun)}, ${finding}`)),
        legend(key.alarms && ["after", "change began"], key.alarms && ["alarm", "alarm"], key.score && ["good", "labelled change"])),
      key.series ? [seriesChart(withCloseUps(key.series, key.shown), marks), someFields(key.series)] : empty("There was no room for this key's picture. Replay it alone to see it."),
      key.series?.low && el("p.note", "The line is the mean of the rows at each point, and the shading their range.")),
    paged(key.shown, (some) => some.map(card), Math.max(PAGE, wanted + 1)),
  ];
}

const detail = el("div.paged");
let open;

function route(event) {
  const asked = new URLSearchParams(location.hash.slice(1));
  const key = keys.get(Number(asked.get("key"))) ?? keys.values().next().value;
  if (!key) return;
  const alarm = asked.has("alarm") && key.shown[asked.get("alarm")];
  const card = () => document.getElementById(`alarm-${alarm.id}`);
  if (key !== open || (alarm && !card())) fill(detail, keySection((open = key), Number(asked.get("alarm"))));
  if (alarm || (event && asked.has("key"))) (alarm ? card() : detail).scrollIntoView();
}

fill(document.getElementById("page"), masthead(el("span.subject", `Backtest of ${about.title}`)), el("main", introduction(), lists(), detail));
addEventListener("hashchange", route);
route();
document.head.append(el("script", await unpack("packed-library")));
libraryLoaded();
