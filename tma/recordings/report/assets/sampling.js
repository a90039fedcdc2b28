// Looking up a contact at a time, and collecting many contacts' points into one trace.

/** Return the index of the last of the sorted `times` that is at most `time`, or -1. */
function findIndex(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** Interpolate linearly, and hold the first or the last value outside `times`. */
function interpolate(times, values, time) {
  const index = Math.max(findIndex(times, time), 0);
  if (time <= times[index] || index === times.length - 1) return values[index];
  return (
    values[index] + ((values[index + 1] - values[index]) * (time - times[index])) / (times[index + 1] - times[index])
  );
}

const findGap = (contact, time) => contact.gaps.find(([start, end]) => start < time && time < end);

/** Return whether `contact` is held at `time`. The tolerance lets the slider reach a fix that lasts an instant. */
function isHeld(contact, time) {
  const tolerance = contact.isStationary || contact.span[0] === contact.span[1] ? scene.duration / 400 : 1e-3;
  return contact.span[0] - tolerance <= time && time <= contact.span[1] + tolerance;
}

/** Return the indices from `first` to `last`, every `stride`, always with `last`. */
function listIndices(first, last, stride = 1) {
  const indices = [];
  for (let index = first; index < last; index += stride) indices.push(index);
  return last >= first ? [...indices, last] : indices;
}

/** Return the runs of row indices between a contact's gaps. */
function listRuns(contact, stride) {
  const gapRows = contact.gaps.flat().map((time) => findIndex(contact.time, time));
  const bounds = [0, ...gapRows, contact.time.length - 1];
  return listIndices(0, contact.gaps.length).map((run) => listIndices(bounds[2 * run], bounds[2 * run + 1], stride));
}

const computeStride = (counts, maxTotal) => Math.ceil(counts.reduce((sum, count) => sum + count, 0) / maxTotal) || 1;

/** Select one index in `stride`. The golden ratio does so evenly, without locking on to sensors that take turns. */
const isSampled = (index, stride) => ((index * 0.6180339887) % 1) * stride < 1;

/** Return the smallest and the largest finite value, which are infinite if there is none. */
function computeRange(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return [low, high];
}

/** Plotly traces by key. Plotly's time grows with the number of traces, so contacts of one colour share theirs. */
class TraceSet {
  #traces = new Map();

  /** Return the trace of `key`, and create it with `style` if it is new. */
  get(key, style) {
    if (!this.#traces.has(key)) {
      const arrays = { x: [], y: [], hovertext: [], customdata: [], text: [] };
      this.#traces.set(key, { type: "scatter", mode: "lines", hoverinfo: "skip", ...arrays, ...style });
    }
    return this.#traces.get(key);
  }

  list() {
    return [...this.#traces.values()].filter((trace) => trace.x.length);
  }
}

function addPoint(trace, x, y, hovertext = "", customdata = null, text = "") {
  trace.x.push(x);
  trace.y.push(y);
  trace.hovertext.push(hovertext);
  trace.customdata.push(customdata);
  trace.text.push(text);
}

/** Add one line, which is not joined to the next. */
function addLine(trace, { x, y }) {
  x.forEach((_, index) => addPoint(trace, x[index], y[index]));
  if (x.length) addPoint(trace, NaN, NaN);
}
