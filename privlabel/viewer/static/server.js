// Talking to the server, and what the other scripts share.
const study = JSON.parse(document.body.dataset.study);
const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
/** The sensitive images that were clicked. */
const revealed = new Set();
/** How redacted photos are shown: "released", "outlined", or "" for no sign of their covers. */
let look = "";

function address(path, parameters = {}) {
  return `${path}?${new URLSearchParams({ ...parameters, token, edition: study.edition })}`;
}

async function ask(path, { parameters, body } = {}) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address(path, parameters), post).catch(() => {
    throw new Error("The server has stopped. Run privlabel browse again.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function photoAddress(image, facts, more = {}) {
  const state = { ...(revealed.has(image) && { reveal: 1 }), ...(facts.withheld && { withheld: 1 }) };
  // The open photo gets its outlines from the page, where they can be picked.
  const digest = facts.redacted?.digest, isPlain = !digest || !look || (more.full && look === "outlined");
  return address(`/photo/${image}`, { ...state, ...more, ...(!isPlain && { look, digest }) });
}

/** Until it has loaded, the browser would go on showing the photo with its old covers. */
function showPhoto(photo, source, name) {
  if (photo.getAttribute("src") === source) return;
  photo.classList.add("loading");
  photo.onload = photo.onerror = () => photo.classList.remove("loading");
  Object.assign(photo, { src: source, alt: name });
}

function leftOutText({ redacted }) {
  if (redacted?.outdated) return "Redacted again since this page was loaded";
  return redacted?.left_out ? `Left out: ${redacted.left_out}` : "";
}

const isBlurred = (image, facts) => facts.sensitive && !facts.withheld && !revealed.has(image);

function say(text, isError = false) {
  for (const place of document.querySelectorAll(".said")) {
    place.textContent = text;
    place.classList.toggle("error", isError);
  }
}
addEventListener("unhandledrejection", (event) => say(event.reason.message, true));

/** Strings among the children stay text. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

const figure = (value) => (value === null ? "" : value.toFixed(2));
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function labelText(cell) {
  if (!cell.label) return cell.review === "none" ? "no label" : `no label, ${cell.review}`;
  const was = cell.imported && cell.imported !== cell.label ? `, was ${cell.imported}` : "";
  const how = { none: "", present: ", reviewed", absent: ", reviewed" }[cell.review] ?? `, ${cell.review}`;
  return cell.no_class ? `none of these${how}` : `label ${cell.label}${how}${was}`;
}

const DOUBTED = 0.05;

function suspicion(cell) {
  return cell.p_error >= DOUBTED && element("span", "doubt", `p_error ${figure(cell.p_error)}`);
}
