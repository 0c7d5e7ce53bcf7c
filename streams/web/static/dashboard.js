// The live dashboard. The address holds what is open, so that a link to an alarm or a key can be passed on.

const POLL_MILLISECONDS = 2000;

async function ask(path, options) {
  // Built from the origin, because fetch refuses an address that has a password in it.
  const address = `${location.origin}${location.pathname}api/${path}`;
  const response = await fetch(address, { signal: AbortSignal.timeout(15000), ...options }).catch(() => {
    throw new Error("The worker is not answering.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const get = (path, query = {}) => ask(`${path}?${new URLSearchParams(query)}`);
const post = (path, body) => ask(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

// Leaves a box alone when nothing in it has changed, so that a selection or a focused link survives a poll.
function refill(box, ...children) {
  const fresh = el("div", ...children);
  if (fresh.innerHTML === box.innerHTML) return;
  const focused = box.contains(document.activeElement) && document.activeElement.href;
  fill(box, [...fresh.childNodes]);
  if (focused) [...box.querySelectorAll("a")].find((one) => one.href === focused)?.focus({ preventScroll: true });
}

const boxes = {
  subject: el("span.subject"),
  problems: el("div.problems.intro", { role: "status" }),
  tiles: el("div.tiles", { id: "tiles" }),
  streams: el("div", { id: "streams" }),
  refusals: el("div", { id: "refusals" }),
  matches: el("div.matches", { id: "matches" }),
  mutes: el("div", { id: "mutes" }),
  openCount: el("small"),
  open: el("div.feed", { id: "open" }, empty("Asking the workers…")),
  count: el("small"),
  feed: el("div.feed", { id: "feed" }, empty("Reading the alarm topic…")),
  alarm: el("div", { id: "alarm" }),
  actions: el("div", { id: "actions" }),
  key: el("div", { id: "key" }),
  timeline: el("div", { id: "timeline" }),
};
const streamFilter = el("select", { ariaLabel: "Stream", onchange: () => filtered() }, el("option", { value: "" }, "All streams"));
const keyFilter = el("input", { type: "search", placeholder: "Find a key", ariaLabel: "Find a key", oninput: () => filtered() });
const filters = () => ({ stream: streamFilter.value, key: keyFilter.value.trim() });

async function showFleet() {
  const { group, now, workers, streams, mutes, problems } = await get("fleet");
  const total = (name) => streams.reduce((sum, stream) => sum + stream[name], 0);
  const maybe = (count) => (count === null ? "?" : whole(count));
  const summed = (name) => maybe(streams.some((stream) => stream[name] === null) ? null : total(name));
  const rate = (value) => (value < 10 ? figure(value, 1) : whole(value));
  refill(boxes.subject, el("span", { title: workers.join("\n") }, `group ${group} · ${counted(workers.length, "worker")}`));
  refill(boxes.problems, problems.map((problem) => el("p.notice", problem)));
  refill(boxes.tiles,
    tile(summed("open"), "open incidents", total("open") && "bad"),
    tile(whole(total("watched")), "keys watched"),
    tile(whole(total("warming")), "keys warming up"),
    tile(rate(total("rate")), "records a second"),
    tile(summed("lag"), "records behind"),
    tile(summed("dead_letters"), "dead letters", total("dead_letters") && "bad"));
  const headings = ["Stream", "Kind", "#Open", "#Watched", "#Warming", "#Records/s", "#Behind", "#Dead letters"];
  refill(boxes.streams, table(headings, streams.map((stream) => [
    keyName(stream.name), stream.kind, ...[stream.open, stream.watched, stream.warming].map(maybe),
    rate(stream.rate), maybe(stream.lag), maybe(stream.dead_letters),
  ])));
  refill(boxes.mutes, mutes.length > 0 && muteTable(mutes, now, post, complain));
  if (streamFilter.length === 1) streamFilter.append(...streams.map(({ name }) => el("option", { value: name }, name)));
}

async function showDeadLetters() {
  const { rows, more, partial, problem, now } = await get("dead-letters", filters());
  const cells = rows.map((one) => [
    el("bdi", one.stream), keyName(one.key), whole(one.count), one.reason, `${one.partition}:${one.offset}`, el("time", ago(one.at, now)),
  ]);
  const notes = [problem, more > 0 && `${counted(more, "more row")} with fewer records; find a key to see its own.`, partial && "Only the topic's latest are counted."];
  refill(boxes.refusals,
    cells.length > 0 && table(["Stream", "Key", "#Records", "Reason", "Latest partition:offset", "When"], cells),
    el("p.note", notes.filter(Boolean).join(" ") || (cells.length ? "" : "None.")));
}

// What is open beside the lists: a storm, an alarm with its key, or a key with its latest alarm.
let open = {};
// What is open when the address names nothing: the worst incident, or else the newest alarm.
const defaults = {};

async function showIncidents() {
  const asked = filters();
  const { incidents, matches, problems } = await get("incidents", asked);
  if (link(asked) !== link(filters())) return;
  defaults.worst = incidents.length ? targetOf(incidents[0]) : null;
  refill(boxes.openCount, matches > incidents.length && ` worst ${incidents.length} of ${whole(matches)}`);
  const nothing = problems.length ? null : empty(asked.stream || asked.key ? "No open incident matches." : "Nothing is open.");
  refill(boxes.open, problems.map((problem) => el("p.notice", problem)), incidents.length ? incidents.map((one) => incidentRow(one, open)) : nothing);
  showDefault();
}

async function showAlarms() {
  const asked = filters();
  const { alarms, matches, complete, now } = await get("alarms", asked);
  if (link(asked) !== link(filters())) return;
  defaults.newest = alarms.filter((entry) => entry.type === "change").map(targetOf)[0];
  const nothing = !complete ? "Reading the alarm topic…" : asked.stream || asked.key ? "No alarm matches." : "No alarms yet.";
  refill(boxes.count, matches > alarms.length ? ` newest ${alarms.length} of ${whole(matches)}` : matches > 0 && ` ${matches}`);
  refill(boxes.feed, alarms.length ? alarms.map((entry) => entryRow(entry, open, now)) : empty(nothing));
  showDefault();
}

function showDefault() {
  const target = defaults.worst !== undefined && (defaults.worst ?? defaults.newest);
  if (target && !location.hash && !open.stream && !open.storm) show(target);
}

let matchesAreWhole = true;
async function showMatches() {
  const asked = filters();
  const { keys, matches, problems } = asked.key ? await get("keys", asked) : { keys: [], problems: [] };
  matchesAreWhole = !problems.length;
  if (link(asked) !== link(filters())) return;
  fill(boxes.matches,
    problems.map((problem) => el("p.notice", problem)),
    asked.key && (matches > 0 || matchesAreWhole) && el("small", `${counted(matches, "key")}${matches > keys.length ? ", such as" : ""}`),
    keys.map(({ stream, key }) => el("a", { href: link({ stream, key }), title: stream }, keyName(key))));
}

let typing;
function filtered() {
  clearTimeout(typing);
  typing = setTimeout(() => Promise.all([showIncidents(), showAlarms(), showMatches(), showDeadLetters()]).catch(complain), 200);
}

const card = (...words) => el("section.card", empty(...words));

async function show(asked) {
  open = { ...asked, followsKey: Boolean(asked.stream && !asked.alarm) };
  [boxes.actions, boxes.timeline, boxes.key].forEach((box) => fill(box));
  await showOpen();
  showKey().catch(complain);
}

// Also at each poll, since an alarm may come, be read from the topic, or end.
async function showOpen() {
  const view = open;
  try {
    if (view.storm) await showStorm(view);
    else if (view.alarm || view.stream) await showAlarm(view);
    else refill(boxes.alarm, card("When a device changes, this shows what changed and when."));
  } catch (error) {
    if (view === open && !view.shown) refill(boxes.alarm, card(error.message));
  }
  if (view === open && view.stream && !boxes.actions.firstChild) fill(boxes.actions, actionBar({ stream: view.stream, key: view.key }, post));
}

async function showStorm(view) {
  const { storm, timeline, members } = await get("storm", { id: view.storm });
  view.stream = storm.stream;
  if (view === open) refill(boxes.alarm, stormCard(storm, timeline, members, view));
}

async function showAlarm(view) {
  if (view.followsKey) {
    const { alarms, complete } = await get("alarms", { stream: view.stream, key: view.key, exact: 1 });
    view.alarm = alarms.find((entry) => entry.type === "change")?.id;
    const words = !complete ? ["Reading the alarm topic…"] : alarms.length ? [keyName(view.key), `: ${alarms[0].summary}.`] : [keyName(view.key), " has no recent alarm."];
    if (!view.alarm) return view === open && refill(boxes.alarm, card(...words));
  }
  const found = view.shown?.id !== view.alarm && (await get("alarm", { id: view.alarm }));
  const { timeline, now } = await get("timeline", { id: view.alarm });
  if (view !== open) return;
  if (found) {
    const { alarm, series } = found;
    Object.assign(view, { stream: alarm.stream, key: alarm.key, incident: alarm.incident, shown: alarm, stamp: undefined, state: el("span") });
    fill(boxes.alarm, alarmCard(alarm, series, view.state));
  }
  refill(view.state, stateBadge(timeline));
  refill(boxes.timeline, timelineCard(timeline, view, now));
}

async function showKey() {
  const view = open;
  if (!view.stream || view.storm || view.asking) return;
  view.asking = true;
  const moved = (view.shown?.fields ?? []).slice(0, 8).map(({ name }) => ["field", name]);
  const states = await get("key", [["stream", view.stream], ["key", view.key], ...moved]).catch((error) => error);
  view.asking = false;
  // Drawing again would undo a zoom or a hover.
  const stamp = states.message ?? states.map((state) => state.rows).join();
  if (view !== open || stamp === view.stamp || (view.stamp && boxes.key.querySelector(".chart:hover"))) return;
  view.stamp = stamp;
  if (states instanceof Error) return fill(boxes.key, card(states.message));
  const [state] = states.sort((a, b) => b.rows - a.rows);
  const facts = [counted(state.rows, "row"), state.time && `last at ${clock(state.time)} UTC`, `partition ${state.partition} on ${state.worker}`];
  const picture = state.series && latestChart(state.series, view.shown);
  const fresh = el("section.card",
    el("div.toolbar",
      el("h3", keyName(view.key), " now ", state.watched ? el("span.badge.good", "watched") : el("span.badge", "warming up")),
      el("span.note", facts.filter(Boolean).join(" · "))),
    states.length > 1 && el("p.notice", `This key arrives on ${states.length} partitions, so its rows are split between detectors. This is the largest part.`),
    picture ? [picture, someFields(state.series)] : empty("No rows since its last change."),
    picture && view.shown?.fields && state.series.style === "lines" && el("p.note", "Blue is where each field lay before the alarm above."));
  // The old picture stays until the new one is drawn, so that it does not blink.
  const old = [...boxes.key.children];
  if (old.length) fresh.classList.add("unseen");
  boxes.key.append(fresh);
  await picture?.draw();
  old.forEach((one) => one.remove());
  fresh.classList.remove("unseen");
}

function complain(error) {
  refill(boxes.problems, el("p.notice", `${error.message} What is shown may be out of date.`));
}

async function route(event) {
  const { storm, alarm, stream, key = "" } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  // On a narrow screen, what the address names comes before the lists.
  document.body.classList.toggle("linked", Boolean(storm || alarm || stream));
  if (event) scrollTo(0, 0);
  await show(storm ? { storm } : stream ? { alarm, stream, key } : { alarm });
  if (event) Promise.all([showIncidents(), showAlarms()]).catch(complain);
}

async function poll(refresh) {
  if (!document.hidden) await refresh().catch(complain);
  setTimeout(poll, POLL_MILLISECONDS, refresh);
}

fill(document.getElementById("page"),
  masthead(boxes.subject),
  el("main",
    boxes.problems,
    boxes.tiles,
    el("div.split",
      el("div.column",
        el("section.card", el("h3", "Open incidents", boxes.openCount), el("div.filters", streamFilter, keyFilter), boxes.matches, boxes.open),
        el("section.card", el("h3", "History", boxes.count), boxes.feed)),
      el("div.column.detail", boxes.alarm, boxes.actions, boxes.key, boxes.timeline)),
    boxes.mutes,
    el("section.card", el("h3", "Streams"), boxes.streams),
    el("section.card", el("h3", "Dead letters"), boxes.refusals)));
addEventListener("hashchange", route);
document.head.append(el("script", { src: "plotly.js", onload: libraryLoaded }));
route();
[showFleet, showIncidents, showAlarms, showOpen, showKey, showDeadLetters, async () => matchesAreWhole || showMatches()].forEach(poll);
