// The dashboard's view of incidents and storms, and the buttons that mute and accept.

const MUTE_TIMES = [[1800, "30 min"], [7200, "2 h"], [28800, "8 h"], [86400, "1 day"], [604800, "1 week"]];
const CLOSINGS = { accepted: "accepted", reset: "reset", expired: "expired", heard: "heard again" };

const link = (query) => `#${new URLSearchParams(query)}`;
const ago = (at, now) => (now - at < 1 ? "just now" : `${duration(Math.round(now - at))} ago`);

function entryBadge({ type, severity, suppressed, ends, reason }) {
  if (suppressed) return el("span.badge", suppressed === "mute" ? "muted" : "suppressed");
  if (ends || type === "closed") return el("span.badge.good", CLOSINGS[reason] ?? "ended");
  return severityBadge(severity);
}

// `timeline` has the incident's notices, the oldest first.
function stateBadge(timeline) {
  if (!timeline.length) return null;
  const end = timeline.find((entry) => (entry.ends || entry.type === "closed") && entry.suppressed !== "mute");
  if (end) return el("span.badge.good.state", CLOSINGS[end.reason] ?? "ended");
  return timeline.every((entry) => entry.suppressed) ? entryBadge(timeline[0]) : el("span.badge.bad.state", "open");
}

const feedRow = (target, isCurrent, heading, time, summary) =>
  el("a", { href: link(target), ariaCurrent: String(isCurrent) }, el("span", heading), el("time", time), el("p", summary));

const targetOf = ({ type, id, alarm = id, incident, stream, key }) =>
  type === "storm" ? { storm: incident } : type === "change" ? { alarm, stream, key } : { stream, key };

function incidentRow(incident, open) {
  const name = incident.type === "storm" ? el("b", `Storm, ${whole(incident.open)} open`) : keyName(incident.key);
  const isCurrent = incident.type === "storm" ? incident.incident === open.storm : incident.incident === open.incident;
  const heading = [severityBadge(incident.severity), " ", name, " ", el("small", incident.stream)];
  return feedRow(targetOf(incident), isCurrent, heading, incident.since && clock(incident.since).slice(5, 16), incident.summary);
}

function entryRow(entry, open, now) {
  const heading = [entryBadge(entry), " ", entry.type === "storm" ? el("b", "Storm") : keyName(entry.key), " ", el("small", entry.stream)];
  return feedRow(targetOf(entry), entry.id === open.alarm, heading, ago(entry.at, now), entry.summary || entry.type);
}

const timelineCard = (timeline, open, now) =>
  timeline.length > 1 && el("section.card", el("h3", "This incident"), el("div.feed", timeline.map((entry) => entryRow(entry, open, now))));

function stormCard(storm, timeline, members, open) {
  const groups = Object.entries(storm.groups).map(([name, counts]) =>
    [el("bdi", name), Object.entries(counts).map(([value, count]) => el("bdi.tag", `${value}: ${whole(count)}`))]);
  return el("article.card",
    el("p.kicker", stateBadge(timeline), !storm.ends && severityBadge(storm.severity), el("b", "Storm"), el("span", storm.stream)),
    el("h2", storm.summary),
    el("p.timing", storm.since && ["Began at ", el("b", `${clock(storm.since)} UTC`), ". "], `${whole(storm.open)} of ${counted(storm.count, "key")} still open.`),
    groups.length > 0 && table(["Label", "Keys"], groups),
    el("div.feed.members", members.map((member) => incidentRow(member, open))));
}

// `target` is a stream with a key, or with none, when the person gives a pattern.
function actionBar(target, post) {
  const pattern = target.key === undefined && el("input", { value: "*", ariaLabel: "Keys, as a pattern", size: 12 });
  const lasting = el("select", { ariaLabel: "For how long" }, MUTE_TIMES.map(([value, words]) => el("option", { value, selected: value === 7200 }, words)));
  const outcome = el("span.note", { role: "status" });
  const act = async (button, path, more, done) => {
    button.disabled = true;
    const sent = post(path, { ...target, ...(pattern && { pattern: pattern.value }), ...more });
    fill(outcome, await sent.then(() => done, (error) => error.message));
    button.disabled = false;
  };
  const mute = el("button", { onclick: () => act(mute, "mute", { seconds: Number(lasting.value) }, "Muted.") }, "Mute");
  // It cannot be undone, so it takes a second press.
  const accept = el("button", "Accept as normal");
  const disarm = () => fill(accept, "Accept as normal").classList.remove("armed");
  accept.onblur = disarm;
  accept.onclick = () => {
    if (!accept.classList.contains("armed")) return fill(accept, "Confirm: this is normal").classList.add("armed");
    disarm();
    act(accept, "accept", {}, "Accepted.");
  };
  return el("div.card.toolbar.actions", pattern, mute, lasting, accept, outcome);
}

function muteTable(mutes, now, post, complain) {
  const lift = ({ stream, pattern }) => el("button", { onclick: () => post("mute", { stream, pattern, seconds: 0 }).catch(complain) }, "Lift");
  const rows = mutes.map((mute) => [el("bdi", mute.stream), keyName(mute.pattern), duration(Math.max(0, mute.until - now)), lift(mute)]);
  return el("section.card", el("h3", "Mutes"), table(["Stream", "Keys", "Ends in", ""], rows));
}
