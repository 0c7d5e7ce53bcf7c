// What the numbers along a chart stand for.

// Where each row lies along the horizontal axis: at its time, at its seconds from the start, or at its number.
// With `room`, the axis runs on a little, so that a mark on the last row stands clear of the edge.
function rowAxis(series, room) {
  const { times, is_elapsed } = series;
  const rows = [...series.rows, series.last_row];
  const dated = Boolean(times && !is_elapsed);
  const shown = (place) => (dated ? new Date(Math.round(1000 * place)).toISOString().slice(0, -1) : place);
  const place = (row) => {
    row = Math.min(Math.max(row, rows[0]), series.last_row);
    if (!times) return row;
    const next = Math.max(1, firstFrom(rows, row));
    const part = (row - rows[next - 1]) / (rows[next] - rows[next - 1] || 1);
    return times[next - 1] + part * (times[next] - times[next - 1]);
  };
  const at = (row) => shown(place(row));
  const [first, last] = [place(0), place(Infinity)];
  const title = dated ? undefined : { text: times ? "seconds" : "row", standoff: 4 };
  const range = last > first ? [first, last + (room ? 0.1 * (last - first) : 0)].map(shown) : undefined;
  const x = series.rows.map((row, point) => at((row + (series.rows[point + 1] ?? series.last_row + 1) - 1) / 2));
  const share = (row) => (place(row) - first) / (last - first) / (room ? 1.1 : 1);
  // A gap is drawn as two empty points, one just inside each of its ends.
  const gaps = new Set(series.gaps);
  const parted = (values, inGap) => values.flatMap((value, point) => (gaps.has(point) ? [...inGap(point), value] : [value]));
  const inside = (point) => [0.001, 0.999].map((part) => shown(times[point - 1] + part * (times[point] - times[point - 1])));
  const withGaps = (trace) => {
    const blank = trace.fill === "tozeroy" ? 0 : null;
    const emptied = (values) => values && parted(values, () => [blank, blank]);
    const values = trace.z ? { z: trace.z.map(emptied) } : { y: emptied(trace.y), customdata: emptied(trace.customdata) };
    return gaps.size && trace.x === x ? { ...trace, ...values, x: parted(x, inside) } : trace;
  };
  return { at, share, x, withGaps, layout: axis({ type: dated ? "date" : "linear", title, range, exponentformat: "none", showgrid: false, ticks: "outside", tickcolor: colour("grid") }) };
}

// The place of the first of the rising `rows` that is at least `row`.
function firstFrom(rows, row) {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = rows[middle] < row ? [middle + 1, high] : [low, middle];
  }
  return low;
}

function bandTicks(series) {
  const { places, hertz, from_mfcc } = series;
  if (!hertz) return from_mfcc ? { tickvals: [places[1], places.at(-2)], ticktext: ["low", "high"] } : {};
  const every = (_, at) => at % 5 === 1;
  return { tickvals: places.filter(every), ticktext: hertz.filter(every).map(pitch) };
}

const pitch = (hertz) => (hertz < 1000 ? `${Math.round(hertz / 10) * 10} Hz` : `${(hertz / 1000).toFixed(1)} kHz`);

// The ticks along a curve, in the terms of its `axis`: a kind of time, a unit, or a pattern with {} for the number.
function gridTicks(axis, grid) {
  const named = (ticktext, place) => ({ ticktext, tickvals: ticktext.map((_, at) => place(at)) });
  if (axis === "hour-of-day") {
    const span = grid.at(-1) - grid[0];
    const step = span > 12 ? 6 : span > 4 ? 2 : 1;
    return named(Array.from({ length: 1 + 24 / step }, (_, at) => `${at * step}:00`.padStart(5, "0")), (at) => at * step);
  }
  if (axis === "hour-of-week") return named("Mon Tue Wed Thu Fri Sat Sun".split(" "), (at) => 24 * at);
  if (axis === "day-of-year") return named("Jan Mar May Jul Sep Nov".split(" "), (at) => 1 + (Date.UTC(1970, 2 * at) / 86400000));
  if (!axis) return {};
  const [tickprefix, ticksuffix] = plain(axis.includes("{}") ? axis : `{} ${axis}`).split("{}");
  return { tickprefix, ticksuffix };
}
