// Mouse and fingers on the open photo. A drag draws a box where covers are shown, and otherwise moves the photo.
const gestures = {
  /** The last event of each pointer that is down. */
  pointers: new Map(),
  /** Where the only pointer went down. A second finger, or Escape, ends it. */
  start: null,
  onBox: null,
  onClick: null,

  /** As shares of the photo. The server sends it upright, so these hold at any zoom and for any file. */
  point({ clientX, clientY }) {
    const { left, top, width, height } = byId("photo").getBoundingClientRect();
    return { x: (clientX - left) / width, y: (clientY - top) / height, slack: [SLIP / width, SLIP / height] };
  },

  /** Within the photo, and null if it is too thin to be meant. */
  box(event) {
    const [from, to] = [this.start.point, this.point(event)];
    const span = (...ends) => ends.map((end) => Math.max(0, Math.min(1, end))).sort((a, b) => a - b);
    const [[left, right], [top, bottom]] = [span(from.x, to.x), span(from.y, to.y)];
    return right - left >= to.slack[0] && bottom - top >= to.slack[1] ? [left, top, right, bottom] : null;
  },

  down(event) {
    if (event.button > 1) return;
    if (event.isPrimary) this.pointers.clear();
    this.pointers.set(event.pointerId, event);
    byId("stage").setPointerCapture(event.pointerId);
    if (this.pointers.size > 1) return this.cancel();
    const draws = covers.canDraw && event.button === 0 && !event.shiftKey;
    this.start = { event, point: this.point(event), image: viewer.image, draws, hasMoved: false };
  },

  move(event) {
    const last = this.pointers.get(event.pointerId), { start } = this;
    if (!last) return;
    this.pointers.set(event.pointerId, event);
    if (start && distance(start.event, event) >= SLIP) start.hasMoved = true;
    if (start?.draws) {
      const box = this.box(event);
      byId("dragged").hidden = !box;
      return box && placeOnPhoto(byId("dragged"), box);
    }
    const fingers = this.pointers.size, other = [...this.pointers.values()].find((one) => one !== event);
    viewer.pan((last.clientX - event.clientX) / fingers, (last.clientY - event.clientY) / fingers);
    if (!other) return;
    const { left, top, width, height } = byId("stage").getBoundingClientRect();
    const [x, y] = [(event.clientX + other.clientX) / 2, (event.clientY + other.clientY) / 2];
    viewer.setZoom((viewer.zoom * (distance(event, other) || 1)) / (distance(last, other) || 1), (x - left) / width, (y - top) / height);
  },

  up(event) {
    const { start } = this;
    if (!this.pointers.delete(event.pointerId) || !start) return;
    const box = start.draws && this.box(event), attribute = byId("purpose").value;
    const isOnPhoto = start.event.target === byId("photo");
    this.start = null;
    if (box && attribute) return this.onBox({ image: start.image, box, attribute });
    this.clear();
    if (box) say("Choose what the box covers, and drag it again.", true);
    else if (!start.hasMoved && isOnPhoto && start.image === viewer.image) this.onClick(start.point);
    else if (start.draws && start.hasMoved) say("That box is too thin. Zoom in for a small one.");
  },

  cancel() {
    this.start = null;
    this.clear();
  },

  clear() {
    if (!this.start) byId("dragged").hidden = true;
  },
};
/** In pixels: how far a click may slip, and so the least side of a box. */
const SLIP = 6;
const distance = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);

byId("stage").addEventListener("pointerdown", (event) => gestures.down(event));
byId("stage").addEventListener("pointermove", (event) => gestures.move(event));
byId("stage").addEventListener("pointerup", (event) => gestures.up(event));
byId("stage").addEventListener("pointercancel", (event) => {
  gestures.pointers.delete(event.pointerId);
  gestures.cancel();
});
