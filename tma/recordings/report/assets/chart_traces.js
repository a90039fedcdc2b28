// The chart's traces of observers and contacts: over the whole recording, and at one time.

const MAX_FIX_LINES = 16; // All of a stationary source's bearings are drawn, up to about this many.

const selectPoints = ({ x, y }, rows) => ({ x: rows.map((row) => x[row]), y: rows.map((row) => y[row]) });

function addBackground(traces, contact, stride) {
  const color = contact.fits ? "#c4ccd4" : "#f3b9bd";
  if (!contact.isStationary) {
    const track = traces.get(`background ${color}`, { line: { color, width: 1 } });
    for (const rows of listRuns(contact, stride)) addLine(track, selectPoints(contact.track, rows));
  }
  const ends = traces.get(`background ends ${color}`, {
    mode: "markers",
    hoverinfo: "text",
    marker: { color, size: 6 },
  });
  contact.position.x.forEach((x) =>
    addPoint(ends, x, contact.position.y[0], joinHoverLines(contact.name), contact.index),
  );
}

const listStations = ({ lines }) => ({
  name: "station",
  time: [],
  x: lines.x.map(([x]) => x),
  y: lines.y.map(([y]) => y),
});

function addObserver(traces, observer, stationSize) {
  const color = scene.colours.observer;
  const isTrack = observer.time.length > 0;
  const marker = { symbol: "triangle-up", color, size: stationSize };
  const trace = isTrack
    ? traces.get("observers", { name: "observers", hoverinfo: "text", line: { color, width: 1.3 } })
    : traces.get("stations", {
        name: "stations",
        mode: "markers+text",
        hoverinfo: "text",
        textposition: "bottom center",
        marker,
      });
  const text =
    observer.x.length === 1 && scene.observers.length <= scene.maxNamedContacts ? escapeText(observer.name) : "";
  observer.x.forEach((x, row) => {
    const lines = [...(isTrack ? [formatTime(observer.time[row])] : []), formatPosition(x, observer.y[row])];
    addPoint(trace, x, observer.y[row], joinHoverLines(observer.name, ...lines), null, text);
  });
  if (isTrack) addPoint(trace, NaN, NaN);
}

function addContact(traces, contact, { hasFixLines, hasRegion, isDetailed, isSparse, isNamed }, stride) {
  const { colour: color, fits, index } = contact;
  const regionStyle = {
    fill: "toself",
    fillcolor: `${color}${isSparse ? "14" : "0a"}`,
    line: { color: `${color}55`, width: 1 },
  };
  if (hasRegion) addLine(traces.get(`last regions ${color}`, regionStyle), contact.region);
  if (!contact.isStationary) addTrack(traces, contact, isDetailed, stride);
  if (isSparse) {
    const rows = listIndices(0, contact.time.length - 1, stride);
    addLine(
      traces.get("truth", { line: { color: TRUTH_COLOUR, width: 1, dash: "4px,3px" } }),
      selectPoints(contact.truth, rows),
    );
    const marker = { symbol: "cross-thin", size: 8, line: { color: TRUTH_COLOUR, width: 1.2 } };
    const [x, y] = [contact.truth.x.at(-1), contact.truth.y.at(-1)];
    const hovertext = joinHoverLines(contact.name, "The truth", formatPosition(x, y));
    if (Number.isFinite(x))
      addPoint(traces.get("true positions", { mode: "markers", hoverinfo: "text", marker }), x, y, hovertext, index);
  }
  if (isDetailed && Number.isFinite(contact.closestTime)) {
    const style = {
      mode: "lines+markers",
      hoverinfo: "text",
      line: { color, width: 1, dash: "dashdot" },
      marker: { symbol: "diamond", size: 7 },
    };
    const trace = traces.get(`closest ${color}`, style);
    const hovertext = joinHoverLines(contact.name, "Closest approach", ...describeState(contact, contact.closestTime));
    contact.closest.x.forEach((x, row) => addPoint(trace, x, contact.closest.y[row], hovertext, index));
    addPoint(trace, NaN, NaN);
  }
  if (hasFixLines && (contact.isStationary || !contact.position.x.length)) {
    const stride = computeStride([contact.lines.time.length], MAX_FIX_LINES);
    const rows = [...contact.lines.time.keys()].filter((row) => isSampled(row, stride));
    const trace = traces.get(`all bearings ${color}`, { line: { color: `${color}70`, width: 1 } });
    for (const row of rows) addLine(trace, { x: contact.lines.x[row], y: contact.lines.y[row] });
    const outliers = traces.get("outliers", { line: { color: EXCLUDED_COLOUR, width: 1, dash: "6px,4px" } });
    contact.outlierLines.x.forEach((x, row) => addLine(outliers, { x, y: contact.outlierLines.y[row] }));
  }
  const ends = traces.get(`ends ${color}`, {
    name: "last positions",
    mode: "markers+text",
    hoverinfo: "text",
    textposition: "top center",
    textfont: { color, size: isDetailed ? 13 : 10, weight: 600, shadow: "0 0 3px white, 0 0 3px white" },
    marker: { color, symbol: fits ? "circle" : "x", size: (isDetailed ? 7 : 5) + (fits ? 0 : 4) },
  });
  if (isNamed && !contact.position.x.length && contact.lines.time.length) {
    const { x, y } = contact.lines;
    const names = traces.get(`no range ${color}`, {
      mode: "text",
      hoverinfo: "none",
      textposition: "top center",
      textfont: ends.textfont,
    });
    addLine(traces.get(`last bearings ${color}`, { line: { color, width: 1, dash: "6px,4px" } }), {
      x: x.at(-1),
      y: y.at(-1),
    });
    addPoint(names, x.at(-1).at(-1), y.at(-1).at(-1), "", index, escapeText(`${contact.name} (no range)`));
  }
  contact.position.x.forEach((x) => {
    const hovertext = joinHoverLines(contact.name, ...describeState(contact, contact.span[1]));
    addPoint(ends, x, contact.position.y[0], hovertext, index, isNamed ? escapeText(contact.name) : "");
  });
}

function addTrack(traces, contact, isDetailed, stride) {
  const { colour: color, track, time } = contact;
  const line = { color, width: isDetailed ? 2.2 : 1.2, dash: contact.fits ? "solid" : "8px,4px" };
  const mode = contact.isSmoothed ? "lines" : "markers";
  const trace = traces.get(`tracks ${color}`, {
    name: "tracks",
    mode,
    hoverinfo: "text",
    line,
    marker: { color, size: 3 },
  });
  for (const rows of listRuns(contact, stride)) {
    for (const row of rows) {
      addPoint(
        trace,
        track.x[row],
        track.y[row],
        joinHoverLines(contact.name, ...describeState(contact, time[row])),
        contact.index,
      );
    }
    addPoint(trace, NaN, NaN);
  }
  const bridges = traces.get(`gaps ${color}`, { name: "gaps", line: { color, width: 1.5, dash: "2px,4px" } });
  for (const gap of contact.gaps)
    addLine(bridges, selectPoints(track, listIndices(...gap.map((end) => findIndex(time, end)))));
  if (isDetailed) {
    const marker = { color: "white", size: 7, line: { color, width: 1.5 } };
    const starts = traces.get(`legs ${color}`, { mode: "markers", hoverinfo: "text", marker });
    contact.legStarts.x.forEach((x, leg) =>
      addPoint(
        starts,
        x,
        contact.legStarts.y[leg],
        joinHoverLines(contact.name, `Start of leg ${leg + 1}`),
        contact.index,
      ),
    );
  }
}

const locateAtTime = (times, { x, y }, time) => [interpolate(times, x, time), interpolate(times, y, time)];

/** Return lines of text that give the contact's time, position and state. */
function describeState(contact, time) {
  const state = formatState(contact, time);
  return [
    scene.duration ? formatTime(time) : "",
    formatPosition(...locateAtTime(contact.time, contact.track, time)),
    state.range && `range ${state.range} (${state.interval}), bearing ${state.bearing}`,
    state.course && `course ${state.course}, speed ${state.speed}`,
  ].filter(Boolean);
}

function addContactAtTime(traces, contact, time, contactCount) {
  const color = contact.colour;
  const isInGap = Boolean(findGap(contact, time));
  if (!isInGap && (scene.duration || contactCount <= scene.maxNamedContacts)) {
    const trace = traces.get(`bearings ${color}`, { name: "bearing lines", line: { color, width: 1 } });
    for (const row of listLatestLines(contact, time))
      addLine(trace, { x: contact.lines.x[row], y: contact.lines.y[row] });
  }
  const [x, y] = locateAtTime(contact.time, contact.track, time);
  if (!Number.isFinite(x) || !contact.regions.length || (!scene.duration && contactCount > scene.maxNamedContacts))
    return;
  const region = contact.regions.reduce((best, next) =>
    Math.abs(next.time - time) < Math.abs(best.time - time) ? next : best,
  );
  const ring = selectPoints(region, [...region.x.keys(), 0]);
  const style = { name: "regions", fill: "toself", fillcolor: `${color}38`, line: { color, width: 1 } };
  addLine(traces.get(`regions ${color}`, style), {
    x: ring.x.map((east) => x + east),
    y: ring.y.map((north) => y + north),
  });
  const symbol = (contact.fits ? "circle" : "x") + (isInGap ? "-open" : "");
  const marker = {
    color,
    symbol,
    size: contactCount <= MAX_DETAILED_CONTACTS ? 12 : 8,
    line: { color: "white", width: 1.5 },
  };
  const trace = traces.get(`positions ${color} ${symbol}`, {
    name: "positions",
    mode: "markers",
    hoverinfo: "text",
    marker,
  });
  addPoint(trace, x, y, joinHoverLines(contact.name, ...describeState(contact, time)), contact.index);
}

/** Return the rows of each sensor's latest bearing lines, unless that sensor has since been silent for long. */
function listLatestLines({ lines, span, sensors }, time) {
  const maxAge = Math.max((5 * sensors.length * (span[1] - span[0])) / lines.time.length, 1e-3);
  const heldTime = Math.min(Math.max(time, span[0]), span[1]);
  const [rows, latestTimes] = [[], new Map()];
  for (let row = findIndex(lines.time, heldTime); row >= 0 && heldTime - lines.time[row] <= maxAge; row--) {
    if (!latestTimes.has(lines.sensor[row])) latestTimes.set(lines.sensor[row], lines.time[row]);
    if (latestTimes.get(lines.sensor[row]) === lines.time[row]) rows.push(row);
  }
  return rows;
}

function addObserverAtTime(traces, observer, time) {
  if (!(observer.time[0] <= time && time <= observer.time.at(-1))) return;
  const marker = { color: scene.colours.observer, symbol: "square", size: 10, line: { color: "white", width: 1.5 } };
  const style = {
    name: "observer positions",
    mode: "markers+text",
    hoverinfo: "text",
    textposition: "bottom center",
    marker,
  };
  const [x, y] = locateAtTime(observer.time, observer, time);
  const hovertext = joinHoverLines(observer.name, formatTime(time), formatPosition(x, y));
  addPoint(traces.get("observer positions", style), x, y, hovertext, null, escapeText(observer.name));
}
