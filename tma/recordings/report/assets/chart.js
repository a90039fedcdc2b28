// The chart: what is fixed, and above it the positions, regions and bearing lines at the slider's time.

const CHART_MARGIN = { l: 74, r: 8, t: 26, b: 28 };
const MAX_CHART_POINTS = 3000;
const MAX_DETAILED_CONTACTS = 12;
const MAX_CROWD = 1000; // More regions or stations than this are drawn only for the chosen contact.
const MAX_NAME_CHARACTERS = 300; // For all contacts. Beyond it, names would hide the chart, and appear on hover.
const MAX_REGION_MARGIN = 0.3; // A region may enlarge the view by this fraction on each side.

class Chart {
  #element = getElement("chart");
  #contacts = [];
  #fixedTraces = [];
  #layout;
  #fittedWidthPx;
  #config = {
    ...BASE_CONFIG,
    scrollZoom: true,
    displayModeBar: true,
    modeBarButtons: [["zoomIn2d", "zoomOut2d", buildFitButton(() => this.fit())], ["pan2d", "zoom2d"], ["toImage"]],
  };

  /** Show `contacts`, and the others in grey. */
  select(contacts) {
    this.#contacts = contacts;
    const traces = new TraceSet();
    const selected = new Set(contacts);
    const stride = computeStride(
      scene.contacts.map((contact) => contact.time.length),
      MAX_CHART_POINTS,
    );
    for (const contact of scene.contacts) if (!selected.has(contact)) addBackground(traces, contact, stride);
    const stationCount = scene.observers.reduce((count, { time, x }) => count + (time.length ? 0 : x.length), 0);
    const observers = scene.observers.filter(({ time }) => time.length || stationCount <= MAX_CROWD);
    if (stationCount > MAX_CROWD && contacts.length <= 2) observers.push(...contacts.map(listStations));
    for (const observer of observers) addObserver(traces, observer, stationCount > 100 && contacts.length > 2 ? 4 : 10);
    const detail = {
      hasFixLines: contacts.length <= 2,
      hasRegion: contacts.length <= MAX_CROWD,
      isDetailed: contacts.length <= MAX_DETAILED_CONTACTS,
      isSparse: contacts.length <= scene.maxNamedContacts,
      isNamed: contacts.length <= 2 || contacts.reduce((sum, { name }) => sum + name.length, 0) <= MAX_NAME_CHARACTERS,
    };
    for (const contact of contacts) addContact(traces, contact, detail, contacts.length > 2 ? stride : 1);
    const fixes = traces.get("fixes", {
      mode: "markers",
      hoverinfo: "text",
      marker: { symbol: "x", color: EXCLUDED_COLOUR },
    });
    scene.outlierFixes.x.forEach((x, index) =>
      addPoint(fixes, x, scene.outlierFixes.y[index], "A fix that was left out"),
    );
    this.#fixedTraces = traces.list();
    this.#layout = this.#buildLayout();
  }

  async draw(time) {
    const traces = new TraceSet();
    for (const contact of this.#contacts) {
      if (isHeld(contact, time)) addContactAtTime(traces, contact, time, this.#contacts.length);
    }
    scene.observers.forEach((observer) => addObserverAtTime(traces, observer, time));
    await Plotly.react(this.#element, [...this.#fixedTraces, ...traces.list()], this.#layout, this.#config);
    this.#drawScale();
  }

  /** Call `onSelect` with a contact that is clicked. The chart must have been drawn. */
  listen(onSelect) {
    this.#element.on("plotly_click", ({ points: [{ customdata }] }) => {
      if (Number.isInteger(customdata)) onSelect(scene.contacts[customdata]);
    });
    this.#element.on("plotly_doubleclick", () => this.fit());
    this.#element.on("plotly_relayout", (changes) => {
      if (changes.autosize && this.#element.clientWidth !== this.#fittedWidthPx) this.fit();
      else if (Object.keys(changes).some((key) => /range|autosize/.test(key))) this.#updateTicks();
    });
  }

  fit() {
    const { xaxis, yaxis } = this.#buildLayout();
    Plotly.relayout(this.#element, { "xaxis.range": xaxis.range, "yaxis.range": yaxis.range });
  }

  get #sizePx() {
    const { l, r, t, b } = CHART_MARGIN;
    return [this.#element.clientWidth - l - r, this.#element.clientHeight - t - b];
  }

  #buildLayout() {
    const bounds = computeBounds(this.#contacts);
    const scales = scene.metresPerUnit;
    const sizePx = this.#sizePx;
    this.#fittedWidthPx = this.#element.clientWidth;
    const metresPerPx =
      1.25 * Math.max(...bounds.map(([low, high], axis) => ((high - low) * scales[axis]) / sizePx[axis]));
    const [xaxis, yaxis] = bounds.map(([low, high], axis) => {
      const halfWidth = ((metresPerPx || 1) * sizePx[axis]) / scales[axis] / 2;
      const range = [(low + high) / 2 - halfWidth, (low + high) / 2 + halfWidth];
      return { ...BASE_AXIS, range, ...this.#buildTicks(range, axis) };
    });
    Object.assign(yaxis, { scaleanchor: "x", scaleratio: scales[1] / scales[0] });
    return { ...BASE_LAYOUT, margin: { ...CHART_MARGIN }, dragmode: "pan", xaxis, yaxis };
  }

  #buildTicks(range, axis) {
    const step = chooseStep((range[1] - range[0]) / (this.#sizePx[axis] / [80, 55][axis]));
    const suffix = scene.isGeographic ? "" : " m";
    return buildTicks(range, step, (value) => formatCoordinate(value, axis, countDecimals(step)) + suffix);
  }

  #updateTicks() {
    const changes = ["xaxis", "yaxis"].flatMap((name, axis) =>
      Object.entries(this.#buildTicks(this.#element.layout[name].range, axis)).map(([key, value]) => [
        `${name}.${key}`,
        value,
      ]),
    );
    Plotly.relayout(this.#element, Object.fromEntries(changes));
    this.#drawScale();
  }

  #drawScale() {
    const [low, high] = this.#element.layout.xaxis.range;
    const unitsPerPx = ((high - low) * scene.metresPerUnit[0]) / scene.length.metres / this.#sizePx[0];
    const size = chooseStep(55 * unitsPerPx);
    getElement("scale").style.width = `${size / unitsPerPx}px`;
    getElement("scale").textContent = `${size.toFixed(countDecimals(size))} ${scene.length.unit}`;
  }
}

/** Return the ranges of x and y that hold the contacts and their sensors, and as much of their regions as is near. */
function computeBounds(contacts) {
  const ranges = ["x", "y"].map((key) =>
    computeRange(contacts.flatMap((contact) => [...contact.bounds[key], ...contact.lines[key].map((line) => line[0])])),
  );
  const marginM =
    MAX_REGION_MARGIN * Math.max(...ranges.map(([low, high], axis) => (high - low) * scene.metresPerUnit[axis]));
  return ranges.map(([low, high], axis) => {
    const [regionLow, regionHigh] = computeRange(contacts.flatMap((contact) => contact.region["xy"[axis]]));
    const margin = marginM / scene.metresPerUnit[axis];
    return [Math.min(low, Math.max(regionLow, low - margin)), Math.max(high, Math.min(regionHigh, high + margin))];
  });
}
