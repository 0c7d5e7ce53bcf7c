// The pictures. Each function returns an element that draws itself when it comes into view.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const faint = (name, opacity = 0.15) => {
  const [red, green, blue] = colour(name).match(/\w\w/g).map((pair) => parseInt(pair, 16));
  return `rgba(${red},${green},${blue},${opacity})`;
};
// Plotly reads a few HTML tags in its labels.
const plain = (text) => (text.length > 80 ? `${text.slice(0, 40)}…${text.slice(-40)}` : text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const known = (values) => values.filter((value) => value !== null);
const average = (values) => (known(values).length ? known(values).reduce((a, b) => a + b) / known(values).length : null);

const LANE_GAP = 26;
const MARGIN = { l: 58, r: 12, t: 42, b: 40 };
let libraryLoaded;
const library = new Promise((resolve) => (libraryLoaded = resolve));
const charts = new Set();

const sight = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => entry.target.draw()),
  { rootMargin: "300px" },
);

addEventListener("themechange", () => charts.forEach((element) => element.draw()));

function chart(label, height, describe) {
  const element = el("div.chart", { role: "img", ariaLabel: label });
  element.style.height = `${height}px`;
  element.draw = async () => {
    sight.unobserve(element);
    await library;
    for (const old of charts) if (!old.isConnected && charts.delete(old)) Plotly.purge(old);
    if (!element.isConnected) return;
    charts.add(element);
    const { traces, layout } = describe(element.clientWidth - MARGIN.l - MARGIN.r);
    const look = {
      height,
      margin: MARGIN,
      showlegend: false,
      hovermode: "x",
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: getComputedStyle(element).fontFamily, size: 11, color: colour("muted") },
    };
    await Plotly.react(element, traces, { ...look, ...layout }, { displayModeBar: false, responsive: true, showTips: false });
  };
  sight.observe(element);
  return element;
}

const axis = (more) => ({ gridcolor: colour("grid"), zeroline: false, exponentformat: "SI", ...more });
const line = (x, y, tone, more) => ({ x, y, mode: "lines", line: { color: colour(tone), width: 1.4 }, hoverinfo: "x+y", ...more });
const label = (text, tone, more) => ({ text, showarrow: false, font: { color: colour(tone), size: 12 }, ...more });

// `marks` has the rows of onsets, alarms and labelled changes, and `named` says whether to write on them.
function stack(name, series, lanes, marks = {}) {
  if (series.statistic) lanes = [...lanes, evidenceLane(series)];
  const inner = lanes.reduce((sum, lane) => sum + lane.height + LANE_GAP, -LANE_GAP);
  return chart(name, inner + MARGIN.t + MARGIN.b, (pixels) => {
    const along = rowAxis(series, marks.named && series.last_row - marks.alarms[0] < 0.1 * (series.last_row - series.rows[0]));
    const layout = { xaxis: { ...along.layout, anchor: "free", position: 0 }, shapes: [], annotations: [] };
    const traces = [];
    let top = inner;
    lanes.forEach((lane, at) => {
      const [drawn, number] = [lane.draw(along), at ? at + 1 : ""];
      const domain = [Math.max(0, (top - lane.height) / inner), top / inner];
      layout[`yaxis${number}`] = axis({ domain, fixedrange: true, nticks: 4, automargin: true, ...drawn.yaxis });
      traces.push(...drawn.traces.map((trace) => ({ ...along.withGaps(trace), yaxis: `y${number}` })));
      layout.shapes.push(...(drawn.shapes ?? []).map((shape) => ({ ...shape, yref: `y${number}` })));
      const corner = { xref: "paper", yref: "paper", x: 0, y: domain[1], xanchor: "left", yanchor: "bottom", bgcolor: faint("card", 0.8) };
      layout.annotations.push(label(`<b>${lane.title}</b>`, "text", corner));
      top -= lane.height + LANE_GAP;
    });
    const inView = (rows = []) => rows.filter((row) => row >= series.rows[0] - 0.5 && row <= series.last_row);
    const rules = (rows, tone, dash, width) => {
      // All in one path, since there may be thousands.
      const path = inView(rows).map((row) => `M${String(along.at(row)).replace("T", "_")},0V1`).join("");
      if (path) layout.shapes.push({ type: "path", name: tone, path, yref: "paper", line: { color: colour(tone), dash, width } });
    };
    const width = marks.alarms?.length > 40 ? 0.6 : 1.5;
    rules(marks.labelled, "good", "solid", width);
    rules(marks.onsets?.map((row) => row - 0.5), "after", "4px,3px", width);
    rules(marks.alarms, "alarm", "solid", width);
    const write = (row, text, tone, xanchor, yshift) =>
      layout.annotations.push(label(text, tone, { x: along.at(row), y: 1, yref: "paper", yanchor: "bottom", xanchor, yshift }));
    if (marks.named) {
      const [onset] = inView(marks.onsets);
      // Near the left edge they go a line higher, clear of the first lane's title.
      const early = along.share(onset) * pixels < 100 + 8 * lanes[0].title.length;
      if (onset !== undefined) write(onset - 0.5, "change began", "after", "right", early ? 18 : 0);
      write(marks.alarms[0], "alarm", "alarm", "left", early ? 18 : 0);
    } else if (marks.numbered) {
      let taken = -Infinity;
      marks.alarms.forEach((row, at) => {
        const [text, place] = [`${at + 1}`, along.share(row) * pixels];
        if (place - taken < 6 + 8 * text.length) return;
        write(row, text, "alarm", "center", 18);
        taken = place;
      });
    }
    return { traces, layout };
  });
}

function seriesChart(series, marks) {
  const lanes =
    series.style === "sound" ? [soundLane(series)]
    : series.style === "curves" ? curveLanes(series)
    : series.names.map((_, at) => fieldLane(series, at, null, null, series.names.length > 3 ? 56 : 100));
  return stack("The key's rows", series, lanes, marks);
}

// A key's latest rows, against where they lay before `alarm`.
function latestChart(series, alarm) {
  if (alarm?.curve) {
    const now = { x: series.places, y: series.mean.map(average), name: "now" };
    return beforeAfterChart(`Mean of the last ${counted(series.last_row + 1 - series.rows[0], "curve")}`, alarm.curve, gridTicks(alarm.curve.axis, alarm.curve.grid), now);
  }
  const marks = alarm && { onsets: [alarm.onset.index], alarms: [alarm.detected.index] };
  const lanes = series.style === "lines" && alarm ? blamedLanes(series, alarm, 80) : [];
  return lanes.length ? stack("The key's latest rows", series, lanes, marks) : seriesChart(series, marks);
}

// A field with under a tenth of the change would only distract.
function blamedLanes(series, alarm, height) {
  const leading = (alarm.fields ?? []).filter((field, at) => (!at || field.share >= 0.1) && series.names.includes(field.name)).slice(0, 3);
  return leading.map((field) => fieldLane(series, series.names.indexOf(field.name), field, alarm, leading.length > 1 ? height : 1.7 * height));
}

function closeUpChart(series, alarm) {
  const marks = { onsets: [alarm.onset.index], alarms: [alarm.detected.index], named: true };
  const title = alarm.curve?.regions.length ? "Mean in the region" : "Distance from the earlier mean";
  const lanes =
    series.style === "sound" ? [soundLane(series)]
    : series.style === "curves" ? [lineLane(title, series.mean[0], series.statistic ? 118 : 208)]
    : blamedLanes(series, alarm, 110);
  return lanes.length ? stack("The rows around the alarm", series, lanes, marks) : seriesChart(series, marks);
}

// Two curves over one axis, with the regions where they differ shaded, or else the gap between them.
// `instead` is a curve to draw in place of the later one.
function beforeAfterChart(title, { grid, before, after, regions = [] }, xaxis, instead) {
  return chart(title, 290, () => {
    const half = (x, side) => (x + (grid[grid.indexOf(x) + side] ?? x)) / 2;
    const wide = (tone, name) => ({ name, hoverinfo: "x+y+name", connectgaps: true, line: { color: colour(tone), width: grid.length > 100 ? 1.4 : 2.4 } });
    const shapes = regions.map(({ start, end }) => ({
      type: "rect", name: "region", x0: half(start, -1), x1: half(end, 1), y0: 0, y1: 1, yref: "paper", fillcolor: faint("after"), line: { width: 0 }, layer: "below",
    }));
    const sizes = regions.slice(0, instead ? 0 : 3).map(({ start, end, difference }) =>
      label(`<b>${difference > 0 ? "+" : ""}${figure(difference, difference)}</b>`, "after", { x: (start + end) / 2, y: 0, yref: "paper", yanchor: "bottom", bgcolor: faint("card", 0.85) }));
    const heading = label(`<b>${title}</b>`, "text", { xref: "paper", yref: "paper", x: 0, y: 1, xanchor: "left", yanchor: "bottom", yshift: 6 });
    const levels = known([...before, ...(instead?.y ?? after)]);
    const [low, high] = [Math.min(...levels), Math.max(...levels)];
    const range = sizes.length ? [low - 0.16 * (high - low), high + 0.05 * (high - low)] : undefined;
    const gap = !regions.length && { fill: "tonexty", fillcolor: faint("after") };
    const legend = { traceorder: "normal", orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", font: { size: 12, color: colour("text") } };
    return {
      traces: [line(grid, before, "before", wide("before", "before")), line(grid, after, "after", { ...wide("after", "after"), ...gap, ...instead })],
      layout: { xaxis: axis({ showgrid: false, ...xaxis }), yaxis: axis({ range, fixedrange: true, automargin: true }), shapes, annotations: [heading, ...sizes], showlegend: true, legend },
    };
  });
}
