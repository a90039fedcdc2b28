// The selection and the time, and the controls that change them.

const PLAY_DURATION_MS = 20000; // For the whole of the selection.

const [chooser, slider, playButton] = ["contact", "time", "play"].map(getElement);
const sections = document.querySelectorAll(".results");
const labels = [...new Set(scene.contacts.map(({ label }) => label))];
const [chart, panels] = [new Chart(), new Panels()];
let selection = [];
let isDrawPending = false;
let playFrame = null;

function drawAtTime() {
  const time = slider.valueAsNumber;
  isDrawPending = false;
  getElement("clock").value = scene.duration ? formatTime(time) : "";
  slider.setAttribute("aria-valuetext", getElement("clock").value);
  panels.moveCursor(time);
  showStates(selection, time);
  return chart.draw(time);
}

/** Set the time, and draw at most once for each frame. */
function seek(time) {
  slider.value = time;
  if (!isDrawPending) requestAnimationFrame(drawAtTime);
  isDrawPending = true;
}

/** Show the contact at `labelIndex` or, if that is "", all. The time is kept if it is within the new span. */
async function selectLabel(labelIndex) {
  chooser.value = labelIndex;
  selection = scene.contacts.filter(({ label }) => labelIndex === "" || label === labels[labelIndex]);
  const isSingle = labelIndex !== "" || labels.length === 1;
  const [time, span] = [slider.valueAsNumber, computeRange(selection.flatMap(({ span }) => span))];
  [slider.min, slider.max] = span;
  slider.value = isInRange(time, span) ? time : span[1];
  chooser.classList.toggle("distrusted", isSingle && selection.some(({ fits }) => !fits));
  showAnswers(isSingle ? selection : []);
  for (const section of sections) filterRows(section, selection);
  chart.select(selection);
  await panels.select(selection);
  await drawAtTime();
}

const selectContact = (contact) => selectLabel(String(labels.indexOf(contact.label)));

function pause() {
  cancelAnimationFrame(playFrame);
  playFrame = null;
  playButton.textContent = "Play";
}

function play() {
  const [first, last] = [slider.min, slider.max].map(Number);
  const [startTime, startMs] = [slider.valueAsNumber < last ? slider.valueAsNumber : first, performance.now()];
  const advance = () => {
    const time = startTime + ((last - first) * (performance.now() - startMs)) / PLAY_DURATION_MS;
    seek(time);
    if (time < last) playFrame = requestAnimationFrame(advance);
    else pause();
  };
  playButton.textContent = "Pause";
  advance();
}

scene.contacts.forEach((contact, index) => (contact.index = index));
slider.max = scene.duration;
slider.value = scene.duration;
await selectLabel("");

chart.listen(selectContact);
panels.listen(seek);
chooser.addEventListener("change", () => {
  pause();
  selectLabel(chooser.value);
});
slider.addEventListener("input", () => {
  pause();
  seek(slider.valueAsNumber);
});
playButton.addEventListener("click", () => (playFrame === null ? play() : pause()));
for (const section of sections) {
  section.querySelector("button").addEventListener("click", () => filterRows(section, selection, Infinity));
  section.querySelector("tbody")?.addEventListener("click", ({ target }) => {
    const contacts = listRowContacts(target.closest("tr"));
    // A click that ends a selection of text is not a choice of contact.
    if (contacts.length === 1 && labels.length > 1 && getSelection().isCollapsed) {
      selectContact(contacts[0]);
      getElement("figures").scrollIntoView({ behavior: "smooth" });
    }
  });
}
// Plotly does not redraw for printing, so the frames keep the size that they have on the screen.
for (const frame of document.querySelectorAll(".frame")) {
  const plot = frame.firstElementChild;
  addEventListener("beforeprint", () => {
    [frame.style.width, plot.style.height] = [`${plot.clientWidth}px`, `${plot.clientHeight}px`];
  });
  addEventListener("afterprint", () => (frame.style.width = plot.style.height = ""));
}
document.body.dataset.state = "ready";
