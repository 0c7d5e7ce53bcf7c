// The live dashboard. The address holds what is open, so that a link to an alarm or a key can be passed on.

const POLL_MILLISECONDS = 2000;

async function get(path, query = {}) {
  // Built from the origin, because fetch refuses an address that has a password in it.
  const address = `${location.origin}${location.pathname}api/${path}?${new URLSearchParams(query)}`;
  const response = await fetch(address, { signal: AbortSignal.timeout(15000) }).catch(() => {
    throw new Error("The worker is not answering.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const link = (query) => `#${new URLSearchParams(query)}`;
const ago = (at, now) => (now - at < 1 ? "just now" : `${duration(Math.round(now - at))} ago`);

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
  count: el("small"),
  feed: el("div.feed", { id: "feed" }, empty("Reading the alarm topic…")),
  alarm: el("div", { id: "alarm" }),
  key: el("div", { id: "key" }),
};
const streamFilter = el("select", { ariaLabel: "Stream", onchange: () => filtered() }, el("option", { value: "" }, "All streams"));
const keyFilter = el("input", { type: "search", placeholder: "Find a key", ariaLabel: "Find a key", oninput: () => filtered() });
const filters = () => ({ stream: streamFilter.value, key: keyFilter.value.trim() });

async function showFleet() {
  const { group, now, workers, streams, more_changed, problems } = await get("fleet");
  const total = (name) => streams.reduce((sum, stream) => sum + stream[name], 0);
  const rate = (value) => (value < 10 ? figure(value, 1) : whole(value));
  refill(boxes.subject, el("span", { title: workers.join("\n") }, `group ${group} · ${counted(workers.length, "worker")}`));
  refill(boxes.problems, problems.map((problem) => el("p.notice", problem)));
  refill(boxes.tiles,
    tile(whole(total("changed")) + (more_changed ? "+" : ""), "keys changed, last hour", total("changed") && "bad"),
    tile(whole(total("watched")), "keys watched"),
    tile(whole(total("warming")), "keys warming up"),
    tile(rate(total("rate")), "records a second"),
    tile(streams.some(({ lag }) => lag === null) ? "?" : whole(total("lag")), "records behind"),
    tile(whole(total("dead_letters")), "dead letters", total("dead_letters") && "bad"));
  const headings = ["Stream", "Kind", "#Changed", "#Watched", "#Warming", "#Records/s", "#Behind", "#Dead letters"];
  refill(boxes.streams, table(headings, streams.map((stream) => [
    keyName(stream.name), stream.kind, ...[stream.changed, stream.watched, stream.warming].map(whole),
    rate(stream.rate), stream.lag === null ? "?" : whole(stream.lag), whole(stream.dead_letters),
  ])));
  const refusals = streams.flatMap(({ name, refusals }) => refusals.map((one) => [
    el("bdi", name), whole(one.count), one.reason, keyName(one.key), `${one.partition}:${one.offset}`, el("time", ago(one.at, now)),
  ]));
  refill(boxes.refusals, refusals.length
    ? table(["Stream", "#Records", "Latest reason", "Key", "Partition:offset", "When"], refusals)
    : el("p.note", "None since the workers started."));
  if (streamFilter.length === 1) streamFilter.append(...streams.map(({ name }) => el("option", { value: name }, name)));
}

// What the right-hand side shows: an alarm with its key, or a key with its latest alarm, or else the newest alarm.
let open = {};

async function showAlarms() {
  const asked = filters();
  const { alarms, matches, complete, now } = await get("alarms", asked);
  if (link(asked) !== link(filters())) return;
  if (!location.hash && !open.alarm) await show({ alarm: alarms.find((entry) => entry.type === "change")?.id });
  const row = ({ type, id, stream, key, summary, at }) =>
    el("a", { href: link(type === "change" ? { alarm: id } : { stream, key }), ariaCurrent: String(id === open.alarm) },
      el("span", keyName(key), " ", el("small", stream)), el("time", ago(at, now)), el("p", summary || type));
  const nothing = !complete ? "Reading the alarm topic…" : asked.stream || asked.key ? "No alarm matches." : "No alarms yet.";
  refill(boxes.count, matches > alarms.length ? ` newest ${alarms.length} of ${whole(matches)}` : matches > 0 && ` ${matches}`);
  refill(boxes.feed, alarms.length ? alarms.map(row) : empty(nothing));
}

async function showMatches() {
  const asked = filters();
  const { keys, matches } = asked.key ? await get("keys", asked) : { keys: [] };
  if (link(asked) !== link(filters())) return;
  fill(boxes.matches,
    asked.key && el("small", `${counted(matches, "key")}${matches > keys.length ? ", such as" : ""}`),
    keys.map(({ stream, key }) => el("a", { href: link({ stream, key }), title: stream }, keyName(key))));
}

let typing;
function filtered() {
  clearTimeout(typing);
  typing = setTimeout(() => Promise.all([showAlarms(), showMatches()]).catch(complain), 200);
}

async function show(asked) {
  const view = (open = { ...asked });
  const card = (...words) => el("section.card", empty(...words));
  try {
    if (view.stream) view.alarm = (await get("alarms", { ...asked, exact: 1 })).alarms.find((entry) => entry.type === "change")?.id;
    const found = view.alarm && (await get("alarm", { id: view.alarm }));
    if (view !== open) return;
    if (found) Object.assign(view, { stream: found.alarm.stream, key: found.alarm.key, shown: found.alarm });
    const none = view.stream ? card(keyName(view.key), " has no recent alarm.") : card("When a device changes, this shows what changed and when.");
    fill(boxes.alarm, found ? alarmCard(found.alarm, found.series) : none);
  } catch (error) {
    if (view === open) fill(boxes.alarm, card(error.message));
  }
  if (view === open) fill(boxes.key);
  showKey();
}

async function showKey() {
  const view = open;
  if (!view.stream || view.asking) return;
  view.asking = true;
  const states = await get("key", { stream: view.stream, key: view.key }).catch((error) => error);
  view.asking = false;
  // Drawing again would undo a zoom or a hover.
  const stamp = states.message ?? states.map((state) => state.rows).join();
  if (view !== open || stamp === view.stamp || (view.stamp && boxes.key.querySelector(".chart:hover"))) return;
  view.stamp = stamp;
  if (states instanceof Error) return fill(boxes.key, el("section.card", empty(states.message)));
  const [state] = states.sort((a, b) => b.rows - a.rows);
  const facts = [counted(state.rows, "row"), state.time && `last at ${clock(state.time)} UTC`, `partition ${state.partition} on ${state.worker}`];
  const picture = state.series && latestChart(state.series, view.shown);
  const card = el("section.card",
    el("div.toolbar",
      el("h3", keyName(view.key), " now ", state.watched ? el("span.badge.good", "watched") : el("span.badge", "warming up")),
      el("span.note", facts.filter(Boolean).join(" · "))),
    states.length > 1 && el("p.notice", `This key arrives on ${states.length} partitions, so its rows are split between detectors. This is the largest part.`),
    picture ? [picture, someFields(state.series)] : empty("No rows since its last change."),
    picture && view.shown?.fields && state.series.style === "lines" && el("p.note", "Blue is where each field lay before the alarm above."));
  // The old picture stays until the new one is drawn, so that it does not blink.
  const old = [...boxes.key.children];
  if (old.length) card.classList.add("unseen");
  boxes.key.append(card);
  await picture?.draw();
  old.forEach((one) => one.remove());
  card.classList.remove("unseen");
}

function complain(error) {
  refill(boxes.problems, el("p.notice", `${error.message} What is shown may be out of date.`));
}

async function route(event) {
  const asked = new URLSearchParams(location.hash.slice(1));
  await show(asked.has("stream") ? { stream: asked.get("stream"), key: asked.get("key") ?? "" } : { alarm: asked.get("alarm") });
  if (!event) return;
  boxes.alarm.scrollIntoView({ block: "nearest" });
  showAlarms().catch(complain);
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
      el("section.card", el("h3", "Alarms", boxes.count), el("div.filters", streamFilter, keyFilter), boxes.matches, boxes.feed),
      el("div.column", boxes.alarm, boxes.key)),
    el("section.card", el("h3", "Streams"), boxes.streams),
    el("section.card", el("h3", "Dead letters"), boxes.refusals)));
addEventListener("hashchange", route);
document.head.append(el("script", { src: "plotly.js", onload: libraryLoaded }));
route();
[showFleet, showAlarms, showKey].forEach(poll);
