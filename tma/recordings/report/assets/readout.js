// The text that follows the slider and the selection. Users' text enters the document only as `textContent`.

const MAX_READOUT_ROWS = 60;
const MAX_VISIBLE_ROWS = Number(getElement("payload").dataset.maxRows);

const createElement = (tag, textContent, className = "") =>
  Object.assign(document.createElement(tag), { textContent, className });

function formatState(contact, time) {
  const format = (name, values) => formatQuantity(name, interpolate(contact.time, values, time));
  return {
    range: format("range", contact.range.value),
    interval: [contact.range.low, contact.range.high]
      .map((bound) => format("range", bound).split(" ")[0])
      .filter(Boolean)
      .join(" to "),
    bearing: format("bearing", contact.bearing),
    course: format("course", contact.course.value),
    speed: format("speed", contact.speed.value),
  };
}

function showStates(contacts, time) {
  const held = contacts.filter((contact) => isHeld(contact, time));
  const rows = held.slice(0, MAX_READOUT_ROWS).map((contact) => {
    const { range, interval, bearing, course, speed } = formatState(contact, time);
    const cells = [
      contact.name,
      range || "unknown",
      interval,
      bearing,
      course,
      speed,
      findGap(contact, time) ? "no bearings: interpolated" : "",
    ];
    const row = createElement("tr", "", contact.fits ? "" : "distrusted");
    row.append(...cells.map((text) => createElement("td", text)));
    row.firstChild.style.color = contact.colour;
    return row;
  });
  getElement("readout")
    .querySelector("tbody")
    .replaceChildren(...rows);
  const count =
    held.length > rows.length ? ` (${rows.length} of ${held.length})` : held.length ? "" : ": no contact is held";
  getElement("readout").querySelector("h2").textContent = `At ${formatTime(time)}${count}`;
}

/** Describe one contact, or its two sides. */
function showAnswers(contacts) {
  const parts = contacts.flatMap(({ name, fits, span, sentences, warnings }) => [
    createElement("h2", name + (scene.duration ? `, at its last cut (${formatTime(span[1])})` : "")),
    ...warnings.map((warning) => createElement("p", warning, fits ? "banner caution" : "banner")),
    ...sentences.map((sentence) => createElement("p", sentence)),
  ]);
  getElement("answer").replaceChildren(...parts);
}

const listRowContacts = (row) =>
  row.dataset.answers
    .split(" ")
    .filter(Boolean)
    .map((index) => scene.contacts[index]);

/** Show the first `maxRows` rows of `section` that describe `contacts`. */
function filterRows(section, contacts, maxRows = MAX_VISIBLE_ROWS) {
  const isEverything = contacts.length === scene.contacts.length;
  let matchCount = 0;
  for (const row of section.querySelectorAll("tbody tr")) {
    const isMatch = isEverything || listRowContacts(row).some((contact) => contacts.includes(contact));
    row.hidden = !isMatch || ++matchCount > maxRows;
  }
  section.querySelector(".scroll")?.toggleAttribute("hidden", !matchCount);
  section.querySelector(".empty").hidden = matchCount > 0;
  section.querySelector("button").hidden = matchCount <= maxRows;
}
