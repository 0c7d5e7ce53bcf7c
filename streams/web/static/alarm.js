// One alarm, as the report and the dashboard both show it.

const TONES = { critical: "bad", warning: "warn", info: "calm" };
const severityBadge = (severity) => Object.hasOwn(TONES, severity) && el(`span.badge.${TONES[severity]}`, severity);

function alarmCard(alarm, series, ...badges) {
  const { detected, onset } = alarm;
  const lapse = detected.time && onset.time ? (Date.parse(detected.time) - Date.parse(onset.time)) / 1000 : 0;
  const noun = alarm.curve ? "curve" : series?.style === "sound" ? "frame" : "row";
  const rows = counted(detected.index - onset.index, noun);
  const zone = onset.time && onset.seconds === undefined && !onset.label && moment(onset).includes(":") ? " UTC" : "";
  const year = alarm.curve?.axis === "day-of-year" && moment(onset).match(/^(\d+)-01-01$/)?.[1];
  const timing = el("p.timing",
    year ? "Began in " : "Began at ", el("b", year || moment(onset) + zone),
    detected.index === onset.index ? ". The alarm came at once." : [". The alarm came ", el("b", lapse > 0 ? duration(lapse) : rows), lapse > 0 ? ` (${rows}) later.` : " later."]);

  const sound = series?.style === "sound" && (series.from_mfcc || series.hertz) && spectra(series, alarm);
  const closeUp = series && closeUpChart(series, alarm);
  const means = alarm.curve && beforeAfterChart("Mean curve", alarm.curve, gridTicks(alarm.curve.axis, alarm.curve.grid));
  const sides =
    means ? (alarm.curve.regions.length ? [means, closeUp] : [closeUp, means])
    : sound ? [closeUp, beforeAfterChart(series.hertz ? "Mean spectrum, dB" : "Mean spectrum", sound, bandTicks(series))]
    : [closeUp, fieldTable(alarm.fields, series?.style === "lines")];
  const place = [`${noun} ${whole(detected.index)}`, `${alarm.detector} statistic ${alarm.statistic} against a threshold of ${alarm.threshold}`];
  const isReturn = ["return", "habit"].includes(alarm.cause);
  const size = !isReturn && alarm.severity && el("span", severityBadge(alarm.severity), alarm.magnitude > 0 && ` ${figure(alarm.magnitude, alarm.magnitude)} standard deviations`);
  const labels = Object.entries(alarm.labels ?? {}).map(([name, value]) => el("bdi.tag", `${name}=${value}`));
  return el("article.card.alarm", { id: `alarm-${alarm.id}` },
    el("p.kicker", badges, keyName(alarm.key), el("span", alarm.stream), size, labels),
    el("h2", alarm.summary),
    timing,
    el("div.sides", sides),
    el("details", el("summary", place.join(" · ")), el("pre", JSON.stringify({ ...alarm, excerpt: undefined }, null, 2))));
}

function fieldTable(fields, banded) {
  if (!fields?.length) return null;
  const rows = fields.slice(0, 8).filter((field, at) => !at || field.share >= 0.01).map(({ name, share, before, after }) => {
    const step = Math.min(...[before.std, after.std, Math.abs(after.mean - before.mean) * 10].filter(Boolean), Infinity);
    const side = ({ mean, std }, tone) =>
      [el(`b.${tone}`, figure(mean, step < Infinity ? step : 0)), " ", el("small", `±\u00a0${figure(std, std)}`)];
    const bar = el("span.bar");
    bar.style.width = `${Math.max(1, 36 * share)}px`;
    return [el("bdi", name), side(before, "before"), side(after, "after"), el("span.share", bar, `${Math.round(100 * share)}%`)];
  });
  const note = `Mean ± standard deviation.${banded ? " The chart's bands reach two of them either side." : ""}`;
  return el("div.fields", table(["Field", "#Before", "#After", "#Share"], rows), el("p.note", note));
}

// The mean spectrum on each side of the onset.
function spectra(series, alarm) {
  // Each point counts once for each of its rows.
  const points = series.rows.flatMap((row, at) => Array((series.rows[at + 1] ?? series.last_row + 1) - row).fill(at));
  const side = (from, to) => {
    const its = points.filter((at) => series.rows[at] >= from && series.rows[at] <= to);
    return series.mean.map((band) => average(its.map((at) => band[at])));
  };
  const [before, after] = [side(0, alarm.onset.index - 1), side(alarm.onset.index, alarm.detected.index)];
  return before.includes(null) || after.includes(null) ? null : { grid: series.places, before, after };
}

const legend = (...entries) => el("p.legend", entries.filter(Boolean).map(([tone, words]) => el("span", el(`i.${tone}`), words)));
const someFields = (series) =>
  series.names && series.names.length < series.width && el("p.note", `Showing ${series.names.length} of ${whole(series.width)} fields.`);
