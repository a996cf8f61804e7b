// The grid. Only the tiles in sight exist, so its length costs nothing.
const grid = {
  /** The view: an image and its best attribute at each place. */
  images: [],
  attributes: [],
  cursor: 0,
  selected: new Set(),
  tiles: new Map(),
  facts: new Map(),
  columns: 1,
  rowHeight: 1,

  cell(place) {
    return [this.images[place], this.attributes[place]];
  },

  show({ images, attributes }) {
    Object.assign(this, { images, attributes, cursor: 0, selected: new Set(), facts: new Map() });
    byId("scroller").scrollTop = 0;
    this.layOut();
  },

  layOut() {
    const width = byId("grid").clientWidth;
    this.columns = Math.max(2, Math.floor(width / 210));
    this.rowHeight = Math.round((0.75 * width) / this.columns) + 70;
    byId("grid").style.height = `${Math.ceil(this.images.length / this.columns) * this.rowHeight}px`;
    byId("grid").replaceChildren();
    this.tiles.clear();
    this.draw();
  },

  draw() {
    const { scrollTop, clientHeight } = byId("scroller");
    const first = Math.max(0, Math.floor(scrollTop / this.rowHeight) - 1) * this.columns;
    const last = Math.min(this.images.length, Math.ceil((scrollTop + clientHeight) / this.rowHeight + 1) * this.columns);
    for (const [place, tile] of this.tiles) {
      if (place >= first && place < last) continue;
      tile.querySelector("img").removeAttribute("src"); // Stops its download.
      tile.remove();
      this.tiles.delete(place);
    }
    for (let place = first; place < last; place++) {
      if (!this.tiles.has(place)) this.add(place);
      this.fill(place);
    }
    byId("grid").setAttribute("aria-activedescendant", `tile-${this.cursor}`);
    // Tiles that are scrolled past quickly are never fetched.
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.fetch([...this.tiles.keys()].filter((place) => !this.facts.has(place))), 40);
  },

  async fetch(places) {
    const known = this.facts;
    if (!places.length) return;
    const answers = await ask("/tiles", { body: { cells: places.map((place) => this.cell(place)) } });
    places.forEach((place, index) => known.set(place, answers[index]));
    for (const place of this.tiles.keys()) this.fill(place);
  },

  /** After a change. The view keeps its order, so that nothing moves under the cursor. */
  refresh() {
    // A new map, so that a slow answer from before the change goes into the old one.
    this.facts = new Map([...this.facts].filter(([place]) => this.tiles.has(place)));
    return this.fetch([...this.tiles.keys()]);
  },

  add(place) {
    const tile = element("div", "tile", element("img", ""), element("p", "left-out"), element("div", "caption"));
    Object.assign(tile, { id: `tile-${place}`, role: "option" });
    tile.dataset.place = place;
    Object.assign(tile.style, {
      top: `${Math.floor(place / this.columns) * this.rowHeight}px`,
      left: `${(100 * (place % this.columns)) / this.columns}%`,
      width: `${100 / this.columns}%`,
      height: `${this.rowHeight}px`,
    });
    this.tiles.set(place, tile);
    byId("grid").append(tile);
  },

  fill(place) {
    const tile = this.tiles.get(place), facts = this.facts.get(place), image = this.images[place];
    tile.classList.toggle("cursor", place === this.cursor);
    tile.ariaSelected = this.selected.has(place);
    if (!facts) return;
    showPhoto(tile.querySelector("img"), photoAddress(image, facts, { attribute: facts.attribute }), facts.name);
    tile.querySelector(".left-out").textContent = leftOutText(facts);
    tile.dataset.mark = facts.withheld ? "Withheld" : isBlurred(image, facts) ? "Sensitive: click to show" : "";
    const title = element("b", "", study.attributes[facts.attribute]);
    const aside = look && facts.redacted.digest ? count(facts.redacted.covers.length, "cover") : facts.seen > 1 && `${facts.seen} seen`;
    tile.querySelector(".caption").replaceChildren(
      element("p", "", title, element("span", "", figure(facts.score))),
      element("p", "", element("span", "", labelText(facts)), suspicion(facts)),
      element("p", "soft", element("span", "", facts.name), aside && element("span", "", aside)),
    );
  },

  moveTo(place) {
    this.cursor = Math.max(0, Math.min(this.images.length - 1, place));
    const scroller = byId("scroller"), top = Math.floor(this.cursor / this.columns) * this.rowHeight;
    scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, top), top + this.rowHeight - scroller.clientHeight);
    this.draw();
  },

  selectRange(from, to) {
    for (let place = Math.min(from, to); place <= Math.max(from, to); place++) this.selected.add(place);
  },
};
byId("scroller").addEventListener("scroll", () => grid.draw());
addEventListener("resize", () => grid.layOut());
