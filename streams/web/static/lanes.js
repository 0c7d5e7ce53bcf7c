// A lane is one of the strips that share the horizontal axis. Its `draw` gives traces, shapes and its own axis.

function fieldLane(series, at, field, alarm, height) {
  const draw = ({ x, at: place }) => {
    const spread = { mode: "lines", line: { width: 0 }, hoverinfo: "skip", fill: "toself", fillcolor: faint("ink", 0.13) };
    const traces = series.low ? [{ ...outlines(x, series.low[at], series.high[at], series.gaps), ...spread }] : [];
    const sparse = known(series.mean[at]).length < Math.max(2, 0.9 * x.length);
    traces.push(line(x, series.mean[at], "ink", sparse && { mode: "lines+markers", marker: { size: 3 } }));
    const band = ({ mean, std }, tone, from, to) => [
      { type: "rect", x0: place(from), x1: place(to), y0: mean - 2 * std, y1: mean + 2 * std, fillcolor: faint(tone), line: { width: 0 }, layer: "below" },
      { type: "line", x0: place(from), x1: place(to), y0: mean, y1: mean, line: { color: colour(tone), width: 2 }, layer: "below" },
    ];
    if (!field || field.before.mean === null || field.after.mean === null) return { traces };
    const onset = alarm.onset.index - 0.5;
    const [throughout, mean] = band(field.before, "before", 0, Infinity);
    // Where no row from before the change is left, its band runs on behind the later ones.
    const before = onset > series.rows[0] ? band(field.before, "before", 0, onset) : [throughout];
    const onward = { ...mean, line: { ...mean.line, width: 1, dash: "dot" } };
    const after = alarm.detected.index >= series.rows[0] && alarm.detected.index <= series.last_row;
    return { traces, shapes: [...before, onward, ...(after ? band(field.after, "after", onset, alarm.detected.index) : [])] };
  };
  return { title: plain(series.names[at]), height, draw };
}

// A closed outline for each unbroken run of points. A fill between two lines would bridge the gaps.
function outlines(x, low, high, gaps = []) {
  const [runs, breaks] = [[[]], new Set(gaps)];
  x.forEach((_, point) => {
    if (breaks.has(point) || low[point] === null) runs.push([]);
    if (low[point] !== null) runs.at(-1).push(point);
  });
  const around = (out, back) => runs.flatMap((run) => [...run.map((point) => out[point]), ...run.map((point) => back[point]).reverse(), null]);
  return { x: around(x, x), y: around(low, high) };
}

function heatLane(title, series, values, look, yaxis) {
  const draw = ({ x }) => ({
    traces: [{ type: "heatmap", x, y: series.places, z: values, showscale: false, hoverinfo: "x+z", zhoverformat: ".4~g", ...look() }],
    yaxis: { showgrid: false, ...yaxis },
  });
  return { title, height: 190, draw };
}

const quantile = (values, share) => known(values).sort((a, b) => a - b).at(Math.floor(share * (known(values).length - 1)));

function soundLane(series) {
  const title = series.from_mfcc ? "Spectrogram, from 13 MFCCs" : series.hertz ? "Spectrogram" : "Features of each frame";
  const all = series.mean.flat();
  const colorscale = ["#0a0f2b", "#23447f", "#26828e", "#7fd0a0", "#f6fbd9"].map((shade, at) => [at / 4, shade]);
  return heatLane(title, series, series.mean, () => ({ colorscale, zmin: quantile(all, 0.02), zmax: quantile(all, 0.999) }), bandTicks(series));
}

const lineLane = (title, values, height) => ({ title, height, draw: ({ x }) => ({ traces: [line(x, values, "ink")] }) });

function curveLanes(series) {
  const usual = series.mean.map(average);
  const gaps = series.mean.map((band, at) => band.map((value) => (value === null ? null : value - usual[at])));
  // Measured from the usual curve, so that a curve with points missing is not pulled up or down.
  const overall = average(usual);
  const level = series.rows.map((_, point) => average(gaps.map((band) => band[point]))).map((gap) => (gap === null ? null : gap + overall));
  const reach = quantile(known(gaps.flat()).map(Math.abs), 0.98) || 1;
  const look = () => ({ colorscale: [[0, colour("before")], [0.5, colour("card")], [1, colour("after")]], zmin: -reach, zmax: reach });
  const ticks = gridTicks(series.axis, series.places);
  return [lineLane("Mean of each curve", level, 90), heatLane("Each curve: orange above the usual, blue below", series, gaps, look, ticks)];
}

function evidenceLane({ statistic, threshold }) {
  const shares = statistic.map((value, at) => (value === null || !threshold[at] ? null : Math.min(1.35, Math.max(0, value / threshold[at]))));
  const gaps = [...shares.map((share) => (share === null ? "-" : "x")).join("").matchAll(/-+/g)];
  const learning = gaps.filter(([gap]) => gap.length > 0.12 * shares.length).map((gap) => gap.index + (gap[0].length >> 1));
  const draw = ({ x }) => ({
    traces: [
      { x: learning.map((at) => x[at]), y: learning.map(() => 0.4), mode: "text", text: "learning", hoverinfo: "skip" },
      // A fill would bridge the gaps in which the key was learning.
      { x, y: shares.map((share) => share ?? 0), mode: "none", fill: "tozeroy", fillcolor: faint("muted"), hoverinfo: "skip" },
      line(x, shares, "muted", {
        customdata: statistic.map((value, at) => [value, threshold[at]]),
        hovertemplate: "statistic %{customdata[0]}, threshold %{customdata[1]}<extra></extra>",
      }),
    ],
    shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1, line: { color: colour("alarm"), width: 1, dash: "dot" } }],
    yaxis: { range: [0, 1.4], tickvals: [0, 1], ticktext: ["0", "threshold"], showgrid: false },
  });
  return { title: "Statistic", height: 64, draw };
}
