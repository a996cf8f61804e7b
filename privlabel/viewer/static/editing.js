// The edits: what each acts on, when it asks first, and what the page then says.
const UNSEEN = "The photo must be in sight for that.";
/** The actions since this page was loaded, which U undoes without asking. */
const ownActions = new Set();
let hasToldOfCopies = false;

const places = () => (grid.selected.size ? [...grid.selected] : grid.images.length ? [grid.cursor] : []);

/** What a key acts on: the open image, else the selection, else the cursor's. */
function targets() {
  return viewer.isOpen ? [[viewer.image, viewer.attribute]] : places().map((place) => grid.cell(place));
}

function wouldLetIn() {
  const images = viewer.isOpen ? [viewer.image] : places().map((place) => grid.images[place]);
  return images.length > 0 && images.every((image) => overview.withheld.has(image));
}

/** One image that is in sight needs no question. `question` words it for the images. */
async function isMeant(question, agreement) {
  const all = places(), unseen = all.filter((place) => !grid.isInSight(place)).length;
  if (viewer.isOpen || !grid.selected.size || (all.length === 1 && !unseen)) return true;
  const first = await ask("/tiles", { body: { cells: all.slice(0, 3).map((place) => grid.cell(place)) } });
  const names = first.map(({ name }) => name).join(", ") + (all.length > 3 ? ` and ${(all.length - 3).toLocaleString("en")} more` : "");
  const hidden = !unseen ? "" : all.length === 1 ? " It is out of sight." : ` Out of sight: ${unseen.toLocaleString("en")}.`;
  return confirmed(`${question(all.length === 1 ? names : `${count(all.length, "image")} (${names})`)}?${hidden}`, agreement);
}

async function edit(path, body, options) {
  const { action, text } = await ask(path, { body });
  ownActions.add(action);
  await changed(`${text}.`, options);
}

async function changed(text, { awaitsRedact = true } = {}) {
  await Promise.all([grid.refresh(), overview.refresh(), viewer.isOpen && viewer.open(targets()[0])]);
  const isNews = study.redactedFor && awaitsRedact && !hasToldOfCopies;
  hasToldOfCopies ||= isNews;
  say(isNews ? `${text} Repeat privlabel redact, or the release, to write the photos as they are now.` : text);
}

async function label(present, cells = targets()) {
  const attributes = new Set(cells.map(([, attribute]) => study.attributes[attribute])), word = present ? "present" : "absent";
  const what = attributes.size === 1 ? [...attributes][0] : `each tile's own attribute (${attributes.size} different ones)`;
  if (await isMeant((images) => `Label ${what} as ${word} in ${images}`, `Label as ${word}`)) await edit("/label", { cells, present });
}

async function noClass(cells = targets()) {
  if (await isMeant((images) => `Mark ${images} as none of these`, "Mark")) await edit("/no_class", { cells });
}

function acceptSuggestion() {
  const cell = viewer.suspect;
  if (!cell) return say("Nothing is suggested for this image.");
  if (typeof cell.suggested === "number") return label(true, [[viewer.image, cell.suggested]]);
  return noClass([[viewer.image, cell.attribute]]);
}

async function withhold() {
  const cells = targets(), withheld = !wouldLetIn(), verb = withheld ? "Withhold" : "Let back in";
  if (await isMeant((images) => `${verb} ${images}`, verb)) await edit("/withhold", { cells, withheld }, { awaitsRedact: !withheld });
}

function letIn() {
  if (!covers.canLetIn) return say(viewer.isInSight ? "Letting it in would change nothing." : UNSEEN, true);
  return edit("/withhold", { cells: targets(), withheld: false });
}

/** The server refuses it unless the covers are as the page shows them. */
function editCovers(path, body) {
  return edit(path, { ...body, image: viewer.image, digest: viewer.facts.redacted.digest }).catch(async (error) => {
    await viewer.open(targets()[0]);
    throw error;
  });
}

/** The keys that were pressed before it may have opened another photo. */
function drawCover({ image, box, attribute }) {
  if (!viewer.isOpen || image !== viewer.image) return say("No box was drawn, as the photo changed.", true);
  Object.assign(covers, { purpose: attribute, chosen: null });
  return editCovers("/draw_cover", { box, attribute });
}

function removeCover() {
  if (!covers.picked) return say("Pick a cover first: click it, or press N.");
  if (!viewer.isInSight) return say(UNSEEN, true);
  return editCovers("/remove_cover", { box: covers.picked.box });
}

async function undo() {
  const [latest] = (await ask("/history", { parameters: { latest: 1 } })).edits;
  if (!latest) return say("Nothing to undo.");
  if (ownActions.has(latest.action) || (await confirmed(`Undo this earlier edit? ${latest.text}.`, "Undo"))) await removeEdit(latest.action);
}

async function removeEdit(action) {
  await changed((await ask("/undo", { body: { action } })).text);
}
