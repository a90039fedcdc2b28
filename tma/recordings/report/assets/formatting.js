// The page's data, and the formatting of its numbers and times. The scripts are concatenated into one module.

const DAY_S = 86400;
const CLOCK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY_S];
const TRUTH_COLOUR = "#000000";
const EXCLUDED_COLOUR = "#777777";
const BASE_LAYOUT = {
  font: { family: "system-ui, sans-serif", size: 11, color: "#1f2328" },
  showlegend: false,
  hovermode: "closest",
  hoverlabel: { align: "left" },
};
const BASE_AXIS = { gridcolor: "#e2e7ec", linecolor: "#afb8c1", showline: true, mirror: true, zeroline: false };
const BASE_CONFIG = { responsive: true, displaylogo: false, showTips: false, doubleClick: false };

const getElement = (id) => document.getElementById(id);
const buildFitButton = (click) => ({ name: "Fit", title: "Show everything", icon: Plotly.Icons.home, click });

/** Replace each null by NaN, which propagates through arithmetic and breaks a line. */
function restoreNaN(value) {
  if (value === null) return NaN;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++)
      if (typeof value[index] === "object") value[index] = restoreNaN(value[index]);
  } else if (typeof value === "object") {
    for (const key in value) value[key] = restoreNaN(value[key]);
  }
  return value;
}

async function decodePayload(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return restoreNaN(await new Response(stream).json());
}

const scene = await decodePayload(getElement("payload").textContent);
await plotlyLoaded;

/** Return `text` so that Plotly, which interprets some HTML, shows it literally. */
const escapeText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const joinHoverLines = (name, ...lines) => [`<b>${escapeText(name)}</b>`, ...lines.map(escapeText)].join("<br>");
const wrapDegrees = (angle) => ((angle % 360) + 360) % 360;
const countDecimals = (step) => Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));

function formatAngle(angle, decimals = 1) {
  const text = wrapDegrees(Number(angle.toFixed(decimals))).toFixed(decimals);
  return `${text.padStart(decimals ? decimals + 4 : 3, "0")}°`;
}

const rangeFormat = new Intl.NumberFormat("en", {
  minimumFractionDigits: scene.length.decimals,
  maximumFractionDigits: scene.length.decimals,
});
const FORMATTERS = {
  range: (range) => `${rangeFormat.format(range)} ${scene.length.unit}`,
  bearing: formatAngle,
  residual: (angle) => `${angle.toFixed(2)}°`,
  course: formatAngle,
  speed: (speed) => `${speed.toFixed(speed < 1 ? 2 : 1)} kt`,
};
const formatQuantity = (name, value) => (Number.isFinite(value) ? FORMATTERS[name](value) : "");

const formatIsoTime = (time) => new Date(Math.round((scene.start + time) * 1000)).toISOString();

function formatTime(time) {
  if (!scene.duration) return `cut ${time}`;
  const isBrief = scene.duration < 600;
  if (!scene.isDated) return `${(scene.start + time).toFixed(isBrief ? 1 : 0)} s`;
  return `${formatIsoTime(time)
    .slice(0, isBrief ? 21 : 19)
    .replace("T", " ")}Z`;
}

/** Format a chart coordinate. `axis` is 0 for east and 1 for north. */
function formatCoordinate(value, axis, decimals) {
  if (!scene.isGeographic) return value.toFixed(decimals);
  const angle = wrapDegrees(value + 180) - 180;
  return `${Math.abs(angle).toFixed(decimals)}°${["EW", "NS"][axis][Number(angle < -1e-9)]}`;
}

function formatPosition(x, y) {
  if (scene.isGeographic) return `${formatCoordinate(y, 1, 5)} ${formatCoordinate(x, 0, 5)}`;
  return `x ${x.toFixed(1)} m, y ${y.toFixed(1)} m`;
}

/** Return the smallest of 1, 2 or 5 times a power of ten that is at least `minStep`. */
function chooseStep(minStep) {
  const power = 10 ** Math.floor(Math.log10(minStep));
  return [1, 2, 5, 10].find((factor) => factor * power >= minStep) * power;
}

/** Return Plotly's ticks at multiples of `step`, less `offset`. They extend past the range, for use while panning. */
function buildTicks([low, high], step, format, offset = 0) {
  const first = Math.ceil((2 * low - high + offset) / step);
  const tickvals = Array.from({ length: (3 * (high - low)) / step + 1 }, (_, index) => (first + index) * step - offset);
  return { tickmode: "array", tickvals, ticktext: tickvals.map((value) => format(value)) };
}

function buildTimeTicks(range, count) {
  const minStep = (range[1] - range[0]) / count;
  if (!scene.duration) return buildTicks(range, chooseStep(Math.max(minStep, 1)), String);
  if (!scene.isDated) {
    const step = chooseStep(minStep);
    return buildTicks(range, step, (time) => (scene.start + time).toFixed(countDecimals(step)), scene.start);
  }
  const clockStep = CLOCK_STEPS_S.find((step) => step >= minStep) ?? DAY_S * chooseStep(minStep / DAY_S);
  const step = minStep < 0.5 ? chooseStep(minStep) : clockStep;
  const end = step < 1 ? 23 : step < 60 ? 19 : 16;
  const formatTick = (time) => formatIsoTime(time).slice(...((scene.start + time) % DAY_S ? [11, end] : [0, 10]));
  return buildTicks(range, step, formatTick, scene.start);
}
