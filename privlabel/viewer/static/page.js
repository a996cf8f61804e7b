// The view, which the address holds, and what keys and buttons do.
const form = byId("view");
const undoing = [];
let shownView = null;
let total = 0;
let hasToldOfCopies = false;

function remember(changes, { replace = false } = {}) {
  const parameters = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") parameters.delete(name);
    else parameters.set(name, value);
  }
  history[replace ? "replaceState" : "pushState"](null, "", `?${parameters}`);
}

async function followAddress() {
  const { token: _, open, look: wantedLook, ...view } = Object.fromEntries(new URLSearchParams(location.search));
  for (const field of form.elements) if (field.name && field !== document.activeElement) field.value = view[field.name] ?? "";
  showLook(wantedLook);
  const wanted = JSON.stringify(view);
  if (wanted !== shownView) {
    shownView = wanted;
    byId("unlike").hidden = !view.like;
    grid.show({ images: [], attributes: [] }); // If the new view fails, no key acts on the old one.
    showCount();
    say(view.text ? "Searching. The first search loads a model." : "");
    const answer = await ask("/view", { parameters: view });
    say("");
    total = answer.of;
    grid.show(answer);
    showCount();
  }
  const place = open === undefined ? -1 : grid.images.indexOf((await ask("/find", { parameters: { open } })).image);
  if (place < 0) return byId("viewer").close();
  grid.moveTo(place);
  await viewer.open(grid.cell(place));
}

/** It is no part of the view, so the order and the cursor stay. */
function showLook(wanted) {
  look = study.redactedFor && ["released", "outlined"].includes(wanted) ? wanted : "";
  if (study.redactedFor) form.elements.look.value = look;
  for (const button of document.querySelectorAll("[data-key=c]")) button.ariaPressed = look === "released";
  grid.draw();
}

function toggleLook() {
  if (!study.redactedFor) return say("This study has no redaction. Run privlabel redact FOLDER --output DIR with its --study, then press Refresh scores.");
  showLook(look === "released" ? "outlined" : "released");
  remember({ look }, { replace: true });
  if (viewer.isOpen) viewer.draw();
}

function go(changes) {
  remember({ ...changes, open: "" });
  return followAddress();
}

function showCount() {
  const like = form.elements.like.value && `, most like ${form.elements.like.value}`;
  const selected = grid.selected.size ? `; ${grid.selected.size.toLocaleString("en")} selected` : "";
  byId("count").textContent = `${grid.images.length.toLocaleString("en")} of ${count(total, "image")}${like}${selected}.`;
}

async function openAt(place) {
  const replace = viewer.isOpen;
  say("");
  grid.moveTo(place);
  await viewer.open(grid.cell(grid.cursor));
  if (viewer.isOpen) remember({ open: viewer.facts.name }, { replace });
}

const places = () => (grid.selected.size ? [...grid.selected] : [grid.cursor]);

/** What a key acts on: the open image, else the selection, else the cursor's. */
function targets() {
  if (viewer.isOpen) return [[viewer.image, viewer.attribute]];
  return places().map((place) => grid.cell(place));
}

async function factsOfCurrent() {
  return (await ask("/tiles", { body: { cells: [viewer.isOpen ? targets()[0] : grid.cell(grid.cursor)] } }))[0];
}

async function changed(text, { awaitsRedact = true } = {}) {
  await Promise.all([grid.refresh(), viewer.isOpen && viewer.open(targets()[0])]);
  const isNews = study.redactedFor && awaitsRedact && !hasToldOfCopies;
  hasToldOfCopies ||= isNews;
  say(isNews ? `${text} The written copies change at the next privlabel redact or release.` : text);
}

async function label(present, cells = targets()) {
  undoing.push(await ask("/label", { body: { cells, present } }));
  const attributes = new Set(cells.map(([, attribute]) => study.attributes[attribute]));
  const what = attributes.size === 1 ? [...attributes][0] : "The attribute shown";
  await changed(`${what} is ${present ? "present" : "absent"} in ${count(cells.length, "image")}.`);
}

async function noClass(cells = targets()) {
  undoing.push(await ask("/no_class", { body: { cells } }));
  await changed(`${count(cells.length, "image")} marked as none of these.`);
}

function acceptSuggestion() {
  const cell = viewer.suspect;
  if (!cell) return say("Nothing is suggested for this image.");
  if (typeof cell.suggested === "number") return label(true, [[viewer.image, cell.suggested]]);
  return noClass([[viewer.image, cell.attribute]]);
}

async function withhold() {
  // It lets images back in only if the page shows all of them as withheld.
  const cells = targets(), shown = viewer.isOpen ? [viewer.facts] : places().map((place) => grid.facts.get(place));
  const withheld = !shown.every((facts) => facts?.withheld);
  undoing.push(await ask("/withhold", { body: { cells, withheld } }));
  await changed(`${count(cells.length, "image")} ${withheld ? "withheld" : "let back in"}.`, { awaitsRedact: !withheld });
}

async function letIn() {
  if (!covers.canLetIn) return say(viewer.isInSight ? "Letting it in would change nothing." : UNSEEN, true);
  undoing.push({ ...(await ask("/withhold", { body: { cells: targets(), withheld: false } })), what: `letting in ${viewer.facts.name}` });
  await changed("Let in.");
}

const UNSEEN = "The photo must be in sight for that.";

/** The server refuses it unless the covers are as the page shows them. */
async function editCovers(path, body, what) {
  const { image, facts } = viewer;
  const answer = await ask(path, { body: { ...body, image, digest: facts.redacted.digest } }).catch(async (error) => {
    await viewer.open(targets()[0]);
    throw error;
  });
  undoing.push({ ...answer, what: `${what} ${facts.name}` });
}

/** The keys that were pressed before it may have opened another photo. */
async function drawCover({ image, box, attribute }) {
  if (!viewer.isOpen || image !== viewer.image) return say("No box was drawn, as the photo changed.", true);
  await editCovers("/draw_cover", { box, attribute }, "the box drawn on");
  Object.assign(covers, { purpose: attribute, chosen: null });
  await changed(`Covered: ${covers.name(attribute)}.`);
}

async function removeCover() {
  if (!covers.picked) return say("Pick a cover first: click it, or press N.");
  if (!viewer.isInSight) return say(UNSEEN, true);
  const before = covers.all.length;
  await editCovers("/remove_cover", { box: covers.picked.box }, "the removal of a cover from");
  await viewer.open(targets()[0]); // One in nearly the same place goes with it.
  await changed(`${count(before - covers.all.length, "cover")} removed.`);
}

async function undo() {
  if (!undoing.length) return say("Nothing to undo.");
  await ask("/undo", { body: undoing.at(-1) });
  const { what } = undoing.pop();
  await changed(what ? `Undone: ${what}.` : "Undone.");
}

function reveal() {
  revealed.add(grid.images[grid.cursor]);
  grid.draw();
  if (viewer.isOpen) viewer.draw();
}

function select(change) {
  change(grid.selected);
  grid.draw();
  showCount();
}

function move(places, { shiftKey }) {
  const from = grid.cursor;
  grid.moveTo(from + places);
  if (shiftKey) select(() => grid.selectRange(from, grid.cursor));
}

const screenful = () => grid.columns * Math.max(1, Math.floor(byId("scroller").clientHeight / grid.rowHeight));
const PAN = 120;
const everywhere = {
  1: () => label(true),
  2: () => label(false),
  3: () => noClass(),
  w: withhold,
  u: undo,
  r: reveal,
  c: toggleLook,
  l: async () => go({ like: (await factsOfCurrent()).name, text: "" }),
};
const inGrid = {
  ...everywhere,
  ArrowLeft: (event) => move(-1, event),
  ArrowRight: (event) => move(1, event),
  ArrowUp: (event) => move(-grid.columns, event),
  ArrowDown: (event) => move(grid.columns, event),
  PageUp: (event) => move(-screenful(), event),
  PageDown: (event) => move(screenful(), event),
  Home: (event) => move(-Infinity, event),
  End: (event) => move(Infinity, event),
  Enter: () => openAt(grid.cursor),
  " ": () => select((chosen) => chosen.delete(grid.cursor) || chosen.add(grid.cursor)),
  a: () => select((chosen) => (chosen.size === grid.images.length ? chosen.clear() : grid.selectRange(0, grid.images.length - 1))),
  Escape: () => select((chosen) => chosen.clear()),
};
const inViewer = {
  ...everywhere,
  ArrowLeft: ({ shiftKey }) => (shiftKey ? viewer.pan(-PAN, 0) : openAt(grid.cursor - 1)),
  ArrowRight: ({ shiftKey }) => (shiftKey ? viewer.pan(PAN, 0) : openAt(grid.cursor + 1)),
  ArrowUp: ({ shiftKey }) => (shiftKey ? viewer.pan(0, -PAN) : viewer.step(-1)),
  ArrowDown: ({ shiftKey }) => (shiftKey ? viewer.pan(0, PAN) : viewer.step(1)),
  s: acceptSuggestion,
  n: ({ shiftKey }) => covers.step(shiftKey ? -1 : 1),
  Delete: removeCover,
  Backspace: removeCover,
  i: () => study.redactedFor && letIn(),
  "+": () => viewer.setZoom(viewer.zoom * 1.5),
  "=": () => viewer.setZoom(viewer.zoom * 1.5),
  "-": () => viewer.setZoom(viewer.zoom / 1.5),
  0: () => viewer.setZoom(1),
  Escape: () => (gestures.start?.draws ? gestures.cancel() : byId("viewer").close()),
};

// Keys, clicks and changes of view take effect in their order, however long the server takes.
let queue = Promise.resolve();
function inTurn(work) {
  queue = queue.then(work).catch((error) => say(error.message, true));
  return queue;
}
const act = (key, event = {}) => (grid.images.length || key === "u") && (viewer.isOpen ? inViewer : inGrid)[key]?.(event);
const press = (key, event) => inTurn(() => act(key, event));

addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.target.closest("input, select")) return key === "Escape" && byId("grid").focus();
  const pressesButton = event.target.closest("button") && (key === "Enter" || key === " ");
  if (event.ctrlKey || event.metaKey || event.altKey || pressesButton) return;
  if (key === "/") form.elements.text.focus();
  else if (key in inGrid || key in inViewer) press(key, event);
  else return;
  event.preventDefault();
});
for (const button of document.querySelectorAll("[data-key]")) {
  button.addEventListener("click", () => {
    press(button.dataset.key);
    byId(viewer.isOpen ? "stage" : "grid").focus({ preventScroll: true });
  });
}
byId("grid").addEventListener("click", (event) => {
  const tile = event.target.closest(".tile");
  if (!tile) return;
  const place = Number(tile.dataset.place), facts = grid.facts.get(place);
  inTurn(() => {
    if (event.shiftKey) select(() => grid.selectRange(grid.cursor, place));
    grid.moveTo(place);
    if (event.shiftKey) return;
    if (event.ctrlKey || event.metaKey || event.target.tagName !== "IMG") return act(" ");
    return act(facts && isBlurred(grid.images[place], facts) ? "r" : "Enter");
  });
});
gestures.onBox = (drawn) => inTurn(() => drawCover(drawn)).finally(() => gestures.clear());
gestures.onClick = (point) => (isBlurred(viewer.image, viewer.facts) ? press("r") : covers.pickAt(point));
byId("viewer").addEventListener("close", () => {
  if (viewer.isOpen) return;
  remember({ open: "" }, { replace: true });
  byId("grid").focus({ preventScroll: true });
});

form.addEventListener("change", ({ target: { name, value } }) => {
  inTurn(() => go({ [name]: value, ...(name === "text" && { like: "" }) }));
});
form.addEventListener("keydown", ({ key, target }) => key === "Enter" && target.name && byId("grid").focus());
form.addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", ({ target }) => (target.ariaExpanded = target.ariaExpanded !== "true"));
byId("unlike").addEventListener("click", () => inTurn(() => go({ like: "" })));
byId("reload").addEventListener("click", async () => {
  say("Reading the study again. A large one takes minutes.");
  await ask("/reload", { body: {} });
  location.reload();
});
addEventListener("popstate", () => inTurn(followAddress));

/** Copies are withheld a little after their original, and others may withhold or cover too. */
async function followOthers() {
  await grid.refresh();
  const differs = () => JSON.stringify(grid.facts.get(grid.cursor)?.redacted) !== JSON.stringify(viewer.facts.redacted);
  if (study.redactedFor) inTurn(() => viewer.isOpen && differs() && viewer.open(targets()[0]));
}
setInterval(() => document.hidden || followOthers().catch(() => {}), 5000);
if (new URLSearchParams(location.search).size === 1) remember(study.start, { replace: true });
byId("grid").focus();
inTurn(followAddress);
