// Bearings, residuals and estimates against time. Where cuts are too many for SVG markers, they are drawn as an image.

const PANELS_MARGIN = { l: 58, r: 8, t: 26, b: 42 };
const PANEL_SPACING = 0.018;
const MAX_PANEL_POINTS = 1000;
const MAX_BANDED_CONTACTS = 8;
const MAX_LISTED_SENSORS = 8;

class Panels {
  #element = getElement("panels");
  #contacts = [];
  #range;
  #time = 0;
  #config = {
    ...BASE_CONFIG,
    modeBarButtons: [["zoomIn2d", "zoomOut2d", buildFitButton(() => this.select(this.#contacts))], ["toImage"]],
  };

  /** Show the whole of `contacts`. */
  select(contacts) {
    this.#contacts = contacts;
    const [low, high] = computeRange(contacts.flatMap(({ cuts }) => cuts.time));
    const span = high - low || 50;
    const [first, last] = computeRange([
      low,
      high,
      ...contacts.flatMap(({ omitted }) => omitted.flatMap(({ time }) => time)),
    ]);
    return this.#draw([Math.max(first, low - span / 4) - span / 50, Math.min(last, high + span / 4) + span / 50]);
  }

  /** Call `onSeek` with a time that is clicked. The panels must have been drawn. */
  listen(onSeek) {
    this.#element.on("plotly_click", ({ points: [{ x }] }) => scene.duration && onSeek(x));
    this.#element.on("plotly_doubleclick", () => this.select(this.#contacts));
    this.#element.on("plotly_relayout", () => this.#draw([...this.#element.layout.xaxis.range]));
  }

  moveCursor(time) {
    this.#time = time;
    const { l, r, t, b } = PANELS_MARGIN;
    const fraction = (time - this.#range[0]) / (this.#range[1] - this.#range[0]);
    getElement("cursor").hidden = !(scene.duration && fraction >= 0 && fraction <= 1);
    Object.assign(getElement("cursor").style, {
      left: `calc(${l}px + ${fraction} * (100% - ${l + r}px))`,
      top: `${t}px`,
      bottom: `${b}px`,
    });
  }

  #draw(range) {
    this.#range = range;
    const contacts = this.#contacts;
    const names = scene.panels.slice(0, contacts.length <= MAX_BANDED_CONTACTS ? undefined : 3); // Many courses are unreadable.
    const cutCounts = contacts.map(({ cuts }) => cuts.time.filter((time) => isInRange(time, range)).length);
    const cutStride = computeStride(cutCounts, MAX_PANEL_POINTS);
    const layout = {
      ...BASE_LAYOUT,
      margin: { ...PANELS_MARGIN },
      plot_bgcolor: "#f8fafb",
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger scrolls the page.
      images: [],
      shapes: contacts.length <= MAX_BANDED_CONTACTS ? contacts.flatMap(buildGapShapes) : [],
      xaxis: {
        ...BASE_AXIS,
        ...buildTimeTicks(range, this.#element.clientWidth / 85),
        range: [...range],
        anchor: `y${names.length}`,
        mirror: false,
        title: { text: !scene.duration ? "cut number" : scene.isDated ? "time (UTC)" : "time (s)", standoff: 6 },
      },
    };
    const data = names.flatMap((name, index) => {
      const traces = new TraceSet();
      const isMeasured = name === "bearing" || name === "residual";
      const limits = isMeasured
        ? addCuts(traces, contacts, name, range, cutStride)
        : addEstimates(traces, contacts, name, range);
      const suffix = index ? index + 1 : "";
      layout[`yaxis${suffix}`] = buildPanelAxis(name, index, names.length, limits);
      if (isMeasured && cutStride > 1) {
        const sizePx = [this.#element.clientWidth, this.#element.clientHeight / names.length];
        layout.images.push({
          ...rasteriseCuts(contacts, name, range, layout[`yaxis${suffix}`].range, sizePx),
          yref: `y${suffix}`,
        });
      }
      // Plotly omits a panel that has no trace.
      return [{ x: [range[0]], y: [NaN], hoverinfo: "skip" }, ...traces.list()].map((trace) => ({
        ...trace,
        yaxis: `y${suffix}`,
      }));
    });
    getElement("sensor-key").replaceChildren(...(contacts.length === 1 ? buildSensorKey(contacts[0]) : []));
    this.moveCursor(this.#time);
    return Plotly.react(this.#element, data, layout, this.#config);
  }
}

const isInRange = (value, [low, high]) => low <= value && value <= high;
const clipToRange = (value, [low, high]) => Math.min(Math.max(value, low), high);
const getSensorColour = (sensor) => scene.colours.sensors[sensor % scene.colours.sensors.length];

const getCutColour = ({ sensors, cuts, colour }, row, contactCount) =>
  contactCount === 1 && sensors.length > 1 ? getSensorColour(cuts.sensor[row]) : colour;

/** Return a Plotly image of every inlier, which covers the given ranges. */
function rasteriseCuts(contacts, name, [left, right], [bottom, top], sizePx) {
  const [width, height] = sizePx.map((size) => Math.ceil(size * devicePixelRatio));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  const [xScale, yScale, dotPx] = [width / (right - left), height / (top - bottom), Math.round(2 * devicePixelRatio)];
  let lastColour;
  for (const contact of contacts) {
    const { time, isOutlier, [name]: values } = contact.cuts;
    for (let row = 0; row < time.length; row++) {
      if (isOutlier[row] || time[row] < left || time[row] > right) continue;
      const colour = getCutColour(contact, row, contacts.length);
      if (colour !== lastColour) context.fillStyle = lastColour = colour;
      context.fillRect(
        Math.round((time[row] - left) * xScale - dotPx / 2),
        Math.round((top - values[row]) * yScale - dotPx / 2),
        dotPx,
        dotPx,
      );
    }
  }
  return {
    source: canvas.toDataURL(),
    xref: "x",
    x: left,
    y: top,
    sizex: right - left,
    sizey: top - bottom,
    sizing: "stretch",
  };
}

function buildSensorKey({ sensors }) {
  return (sensors.length > 1 && sensors.length <= MAX_LISTED_SENSORS ? sensors : []).map((name, sensor) => {
    const item = createElement("span", `● ${name}`);
    item.style.color = getSensorColour(sensor);
    return item;
  });
}

function buildGapShapes({ gaps, colour }) {
  const style = {
    type: "rect",
    yref: "paper",
    y0: 0,
    y1: 1,
    fillcolor: `${colour}14`,
    line: { width: 0 },
    layer: "below",
  };
  return gaps.map(([x0, x1]) => ({ ...style, x0, x1 }));
}

function buildPanelAxis(name, index, panelCount, [low, high]) {
  const height = (1 + PANEL_SPACING) / panelCount;
  const unit = { range: scene.length.unit, speed: "kt" }[name] ?? "°";
  const domain = [Math.max(1 - (index + 1) * height + PANEL_SPACING, 0), 1 - index * height];
  const axis = {
    ...BASE_AXIS,
    domain,
    fixedrange: true,
    title: { text: `${name} (${unit})`, standoff: 4 },
    nticks: 5,
    showline: false,
  };
  if (!(low <= high)) return { ...axis, range: [0, 1], showticklabels: false, showgrid: false };
  const padding = 0.08 * (high - low) || 0.05 * Math.abs(high) || 1;
  const range = [low - padding, high + padding];
  if (name !== "bearing" && name !== "course")
    return { ...axis, range, zeroline: name === "residual", zerolinecolor: "#8c959f" };
  const minStep = (range[1] - range[0]) / 5;
  const step =
    minStep > 20
      ? ([30, 45, 90].find((size) => size >= minStep) ?? 180 * Math.round(minStep / 180))
      : chooseStep(minStep);
  return { ...axis, range, ...buildTicks(range, step, (angle) => formatAngle(angle, countDecimals(step))) };
}

/** Add the bearings or the residuals, and return the inliers' limits. What was left out is clipped to those. */
function addCuts(traces, contacts, name, range, stride) {
  const [values, leftOut] = [[], []];
  let inlierCount = 0;
  for (const contact of contacts) {
    const { cuts, sensors } = contact;
    cuts.time.forEach((time, row) => {
      if (!isInRange(time, range)) return;
      if (!cuts.isOutlier[row]) values.push(cuts[name][row]);
      if (!cuts.isOutlier[row] && !isSampled(inlierCount++, stride)) return;
      const lines = [
        `${formatTime(time)} ${sensors[cuts.sensor[row]]}`,
        `bearing ${formatAngle(cuts.bearing[row])}`,
        `residual ${formatQuantity("residual", cuts.residual[row])}`,
      ];
      if (cuts.isOutlier[row])
        return leftOut.push([time, cuts[name][row], contact.name, ...lines, `Left out: ${scene.outlierReason}`]);
      const color = getCutColour(contact, row, contacts.length);
      const marker = { color, size: cuts.time.length > 20 || contacts.length > 20 ? 4 : 8 };
      const style = stride > 1 ? { line: { color, width: 0 } } : { mode: "markers", marker }; // Over an image, only to hover on.
      addPoint(
        traces.get(color, { name, hoverinfo: "text", ...style }),
        time,
        cuts[name][row],
        joinHoverLines(contact.name, ...lines),
      );
    });
    for (const { reason, time, bearing } of name === "bearing" ? contact.omitted : []) {
      time.forEach((_, row) => {
        if (isInRange(time[row], range))
          leftOut.push([time[row], bearing[row], contact.name, formatTime(time[row]), `Left out: ${reason}`]);
      });
    }
  }
  const [low, high] = computeRange(values);
  const halfWidth = Math.max(-low, high, 0.02);
  const limits = name === "residual" ? [-halfWidth, halfWidth] : [low, high];
  const marker = { symbol: "x-thin", size: 6, line: { color: EXCLUDED_COLOUR, width: 1.2 } };
  const trace = traces.get("left out", { name: "left out", mode: "markers", hoverinfo: "text", marker });
  for (const row of listIndices(0, leftOut.length - 1, computeStride([leftOut.length], MAX_PANEL_POINTS / 4))) {
    const [time, value, ...lines] = leftOut[row];
    addPoint(trace, time, clipToRange(value, limits), joinHoverLines(...lines));
  }
  return limits;
}

/** Add a quantity's estimates, intervals and truth, and return limits that hold the intervals within a margin. */
function addEstimates(traces, contacts, name, range) {
  const stride = computeStride(
    contacts.map(({ time }) => time.filter((value) => isInRange(value, range)).length),
    MAX_PANEL_POINTS,
  );
  const [values, bounds] = [[], []];
  for (const contact of contacts) {
    const { colour: color, time, [name]: series } = contact;
    const line = { color, width: 1.5, dash: contact.fits ? "solid" : "6px,3px" };
    const [first, last] = [findIndex(time, range[0]) - stride, findIndex(time, range[1]) + stride];
    for (const run of listRuns(contact, stride)) {
      const visible = run.filter((row) => isInRange(row, [first, last]));
      const rows = visible.filter((row) => Number.isFinite(series.value[row]));
      if (contacts.length <= MAX_BANDED_CONTACTS) {
        const [lower, upper] = [series.low, series.high].map((y) => selectPoints({ x: time, y }, rows));
        const band = traces.get(`band ${color}`, { fill: "toself", fillcolor: `${color}2e`, line: { width: 0 } });
        addLine(band, { x: [...lower.x, ...upper.x.reverse()], y: [...lower.y, ...upper.y.reverse()] });
        addLine(
          traces.get("truth", { line: { color: TRUTH_COLOUR, width: 1, dash: "4px,3px" } }),
          selectPoints({ x: time, y: series.truth }, visible),
        );
        bounds.push(...lower.y, ...upper.y);
        values.push(...visible.map((row) => series.truth[row]));
      }
      const trace = traces.get(color, { name, hoverinfo: "text", line });
      for (const row of rows) {
        const [value, low, high] = [series.value, series.low, series.high].map((column) =>
          formatQuantity(name, column[row]),
        );
        addPoint(
          trace,
          time[row],
          series.value[row],
          joinHoverLines(contact.name, formatTime(time[row]), `${name} ${value} (${low} to ${high})`),
        );
        values.push(series.value[row]);
      }
      addPoint(trace, NaN, NaN);
    }
  }
  const [low, high] = computeRange(values);
  const margin = name === "course" ? 45 : high / 2;
  return computeRange([...values, ...bounds.map((bound) => clipToRange(bound, [low - margin, high + margin]))]);
}
