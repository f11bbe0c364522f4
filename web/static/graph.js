// Draws each section.graph from the list in it (templates/graph_parts.html), and again when that list changes.
// It fetches nothing and builds no markup from text, so it also works in an audit that is opened from a file.
(() => {
  "use strict";

  const PHONE_WIDTH = 520; // Below this, or where lanes would be too small to read, there is one column.
  const CARD_WIDTH = { least: 158, most: 290 };
  const ZOOM = { least: 0.25, readable: 0.66, most: 2, step: 1.25 };
  const TIMES_WIDTH = 98;
  const HEAD_HEIGHT = 34;
  const CHOSEN = "#chosen=";

  const clamp = (value, { least, most }) => Math.min(Math.max(value, least), most);

  function svg(tag, attributes, ...children) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  }

  // Reading the list

  const placesIn = (list) => [...new Set([...list.children].map((item) => item.dataset.place))].sort();
  const narrowest = (list) => TIMES_WIDTH + placesIn(list).length * (CARD_WIDTH.least + graphLayout.GUTTER);

  function read(list, hasLanes) {
    const places = placesIn(list);
    const cards = [...list.children].map((item) => ({
      id: item.dataset.node,
      at: item.dataset.at,
      lane: hasLanes ? places.indexOf(item.dataset.place) : 0,
      laneName: item.dataset.laneName,
      row: hasLanes ? item.dataset.moment : item.dataset.node,
      isStriped: item.dataset.moment % 2 === 0,
      parts: [item.querySelector(".graph-card"), item.querySelector(".graph-detail")],
    }));
    const byId = new Map(cards.map((card) => [card.id, card]));
    const lines = [...list.querySelectorAll("[data-from]")].map((item) => ({
      id: `${item.dataset.from}>${item.dataset.to}`,
      from: byId.get(item.dataset.from),
      to: byId.get(item.dataset.to),
      style: item.dataset.style,
      label: item.dataset.mark,
      parts: [item],
    }));
    return { cards, lines, lanes: hasLanes ? places.length : 1 };
  }

  // Shapes

  const choosable = (id) => ({ "data-id": id, role: "button", tabindex: -1, "aria-pressed": false });

  function cardShape(card, width) {
    const face = card.parts[0].cloneNode(true);
    const frame = svg("foreignObject", { width, height: 1000 }, face);
    const ring = svg("rect", { class: "ring", x: -3, y: -3, width: width + 6, rx: 11 });
    return svg("g", { class: "graph-node", ...choosable(card.id) }, ring, frame);
  }

  function placeCard({ shape, x, y, height }) {
    const [ring, frame] = shape.children;
    shape.setAttribute("transform", `translate(${x} ${y})`);
    ring.setAttribute("height", height + 6);
    frame.setAttribute("height", height);
    frame.firstChild.classList.add("is-placed");
  }

  function lineShape(line) {
    const d = graphLayout.pathOf(line.points);
    const [[x, y], [u, v]] = [line.points.at(-1), line.points.at(-2)];
    const turn = (Math.atan2(y - v, x - u) * 180) / Math.PI;
    const name = line.parts[0].querySelector(".graph-ends").textContent.replace(/\s+/g, " ").trim();
    return svg(
      "g",
      { class: `graph-edge ${line.style}`, "aria-label": name, ...choosable(line.id) },
      svg("path", { class: "reach", d }),
      svg("path", { class: "line", d }),
      svg("path", { class: "head", d: "M0 0l-8 4v-8z", transform: `translate(${x} ${y}) rotate(${turn})` }),
      markShape(line),
    );
  }

  function markShape({ label, mark }) {
    const [width, height] = label ? [10 + 6 * label.length, 16] : [9, 9];
    return svg(
      "g",
      { class: "mark", transform: `translate(${mark})` },
      svg("rect", { class: "reach", x: -15, y: -10, width: 30, height: 20 }),
      svg("rect", { class: "pill", x: -width / 2, y: -height / 2, width, height, rx: height / 2 }),
      svg("text", { y: 3.5 }, label),
    );
  }

  /** The rows' stripes and times, and the lanes' names. */
  function backdrop({ rows, xs, width }, cards, hasLanes) {
    const shapes = rows.flatMap(({ top, bottom, first: { at, isStriped } }, n) => {
      const isNewDay = at.slice(0, 10) !== rows[n - 1]?.first.at.slice(0, 10);
      const times = at ? [at.slice(11, 23), ...(isNewDay ? [at.slice(0, 10)] : [])] : ["before the", "recording"];
      return [
        svg("rect", { class: isStriped ? "band striped" : "band", y: top, width, height: bottom - top }),
        ...(hasLanes ? times : []).map((text, line) => svg("text", { x: 10, y: top + 32 + 15 * line }, text)),
      ];
    });
    const names = new Map(hasLanes ? cards.map((card) => [xs[card.lane], card.laneName]) : []);
    if (hasLanes) names.set(10, "Time ↓");
    for (const [x, name] of names) shapes.push(svg("text", { class: "lane", x, y: 22 }, name));
    return svg("g", { class: "graph-backdrop", "aria-hidden": true }, ...shapes);
  }

  // One graph

  class Drawing {
    things = new Map(); // Cards and lines, by id.
    cards = [];
    lines = [];
    zoom = null; // Null while it follows the width.

    constructor(stage) {
      this.section = stage.closest(".graph");
      this.canvas = stage.querySelector(".graph-canvas");
      this.panel = stage.querySelector(".graph-panel");
      this.isInAddress = this.section.hasAttribute("data-own-page");
      this.chosen = this.isInAddress ? new URLSearchParams(location.hash.slice(1)).get("chosen") : null;

      const zoom = this.section.querySelector(".graph-zoom");
      stage.hidden = zoom.hidden = this.list.open = false;
      zoom.addEventListener("click", ({ target }) => target.value && this.zoomBy(target.value));
      this.canvas.addEventListener("click", ({ target }) => this.activate(this.thingAt(target)));
      this.canvas.addEventListener("keydown", (event) => this.onKey(event));
      this.canvas.addEventListener("focusin", ({ target }) => this.makeTabStop(this.thingAt(target)));
      this.panel.querySelector("button").addEventListener("click", () => this.close());
      stage.addEventListener("keydown", ({ key }) => key === "Escape" && this.close());
      new ResizeObserver(() => requestAnimationFrame(() => this.update())).observe(stage);
    }

    get list() {
      return this.section.querySelector(".graph-list");
    }

    thingAt(element) {
      return this.things.get(element?.closest("[data-id]")?.dataset.id);
    }

    update() {
      const room = this.canvas.clientWidth;
      const source = this.list.querySelector("ol");
      if (!room || (room === this.room && source.isEqualNode(this.source))) return;
      [this.room, this.source] = [room, source.cloneNode(true)];
      this.keepingPlace(() => this.draw());
    }

    draw() {
      const hasLanes = this.room >= Math.max(ZOOM.readable * narrowest(this.source), PHONE_WIDTH);
      const { cards, lines, lanes } = read(this.source, hasLanes);
      const [left, top] = hasLanes ? [TIMES_WIDTH, HEAD_HEIGHT] : [10, 0];
      const gutters = hasLanes ? (lanes - 1) * graphLayout.GUTTER + 28 : graphLayout.GUTTER + 21;
      const width = clamp(Math.floor((this.room - left - gutters) / lanes), CARD_WIDTH);

      for (const card of cards) card.shape = cardShape(card, width);
      const last = this.picture;
      const picture = svg("svg", { class: hasLanes ? "has-lanes" : "" }, ...cards.map((card) => card.shape));
      this.canvas.append(picture); // Beside the last one, so that the page is never shorter than its scroll position.
      for (const card of cards) card.height = card.shape.querySelector(".graph-card").offsetHeight;

      this.size = graphLayout.layOut(cards, lines, { width, left, top });
      this.size.width = Math.max(this.size.width, this.room);
      cards.forEach(placeCard);
      for (const card of last ? cards : []) card.shape.classList.toggle("is-new", !this.things.has(card.id));
      for (const line of lines) line.shape = lineShape(line);
      const weight = ({ style }) => style.includes("to-cause") - /left-out|folded/.test(style);
      const quietFirst = lines.toSorted((a, b) => weight(a) - weight(b));
      picture.prepend(backdrop(this.size, cards, hasLanes), ...quietFirst.map((line) => line.shape));
      picture.setAttribute("viewBox", `0 0 ${this.size.width} ${this.size.height}`);

      Object.assign(this, { picture, cards, lines, things: new Map([...cards, ...lines].map((it) => [it.id, it])) });
      this.scale();
      last?.remove();
      // Newer calls may push the chosen one into a fold. Its detail stays, since someone is reading it.
      if (this.things.has(this.chosen) || this.panel.hidden) this.choose(this.things.get(this.chosen));
      else this.panel.querySelector(".graph-gone").hidden = false;
    }

    /** Whatever the change does, the reader's card stays where it is on the screen, and keeps the focus. */
    keepingPlace(change) {
      const topOf = (thing) => thing.shape.getBoundingClientRect().top;
      const before = this.things;
      const focused = this.canvas.contains(document.activeElement) && this.thingAt(document.activeElement);
      const isInSight = (thing) => thing && topOf(thing) > 0 && topOf(thing) < innerHeight;
      const inSight = [focused, before.get(this.chosen), ...this.cards].filter(isInSight);
      const tops = scrollY > 0 ? new Map(inSight.map((thing) => [thing.id, topOf(thing)])) : new Map();

      change();

      const anchor = [...tops.keys()].find((id) => this.things.has(id));
      if (anchor) scrollBy(0, topOf(this.things.get(anchor)) - tops.get(anchor));
      // A fold that was opened to its end hands the focus to the first card that came out of it.
      const heir = focused && (this.things.get(focused.id) ?? this.cards.find((card) => !before.has(card.id)));
      const centre = this.cards.find((card) => card.parts[0].matches(".is-focus"));
      this.makeTabStop(heir || this.things.get(this.tabStop) || centre);
      if (focused) (heir || centre).shape.focus({ preventScroll: true });
    }

    // Zoom

    get scaleNow() {
      return this.zoom ?? clamp(this.room / this.size.width, { least: ZOOM.readable, most: 1 });
    }

    scale() {
      this.picture.setAttribute("width", Math.floor(this.size.width * this.scaleNow));
      this.picture.setAttribute("height", Math.floor(this.size.height * this.scaleNow));
    }

    zoomBy(how) {
      const whole = Math.min(this.room / this.size.width, (innerHeight - 80) / this.size.height, 1);
      const { scaleNow } = this;
      this.zoom = clamp({ in: scaleNow * ZOOM.step, out: scaleNow / ZOOM.step, fit: whole }[how], ZOOM);
      const centre = (this.canvas.scrollLeft + this.room / 2) / scaleNow;
      this.scale();
      this.canvas.scrollLeft = centre * this.zoom - this.room / 2;
      if (how === "fit") this.section.scrollIntoView({ block: "nearest" });
    }

    // Choosing

    activate(thing) {
      const opener = thing && this.list.querySelector(`[data-node="${CSS.escape(thing.id)}"] [data-opens]`);
      if (opener) return opener.click();
      this.choose(thing?.id === this.chosen ? undefined : thing);
      if (!this.chosen) return;
      const covered = (thing.shape.querySelector(".mark") ?? thing.shape).getBoundingClientRect().bottom + 12;
      scrollBy(0, Math.max(covered - this.panel.getBoundingClientRect().top, 0));
    }

    choose(thing) {
      this.chosen = thing?.id ?? null;
      const near = this.lines.filter((line) => thing && [line, line.from, line.to].includes(thing));
      for (const other of this.things.values()) {
        other.shape.setAttribute("aria-pressed", other === thing);
        other.shape.classList.toggle("is-near", near.includes(other));
      }
      this.panel.hidden = !thing;
      this.panel.querySelector(".graph-gone").hidden = true;
      this.fillPanel(thing?.parts ?? []);
      const hash = thing ? CHOSEN + encodeURIComponent(thing.id) : "";
      if (this.isInAddress && (thing || location.hash.startsWith(CHOSEN))) {
        const address = new URL(location.href);
        address.hash = hash;
        history.replaceState(null, "", address);
      }
    }

    fillPanel(parts) {
      const content = this.panel.querySelector(".graph-panel-content");
      const isShown = (part, n) => part.isEqualNode(content.children[n]);
      if (parts.length === content.children.length && parts.every(isShown)) return;
      const focused = [...content.querySelectorAll("a")].indexOf(document.activeElement);
      content.replaceChildren(...parts.map((part) => part.cloneNode(true)));
      content.querySelectorAll("a")[focused]?.focus({ preventScroll: true });
    }

    close() {
      (this.things.get(this.chosen) ?? this.things.get(this.tabStop)).shape.focus({ preventScroll: true });
      this.choose(undefined);
    }

    // Keys

    makeTabStop(thing) {
      if (!thing) return;
      this.things.get(this.tabStop)?.shape.setAttribute("tabindex", -1);
      thing.shape.setAttribute("tabindex", 0);
      this.tabStop = thing.id;
    }

    onKey(event) {
      const thing = this.thingAt(event.target);
      if (!thing || event.ctrlKey || event.metaKey || event.altKey) return;
      const peers = thing.from ? this.lines : this.cards;
      const moves = {
        ArrowUp: peers[peers.indexOf(thing) - 1],
        ArrowDown: peers[peers.indexOf(thing) + 1],
        ArrowLeft: thing.from ?? this.lines.findLast((line) => line.to === thing),
        ArrowRight: thing.to ?? this.lines.find((line) => line.from === thing),
        Home: this.cards[0],
        End: this.cards.at(-1),
      };
      if (event.key in moves) moves[event.key]?.shape.focus();
      else if (event.key === "Enter" || event.key === " ") this.activate(thing);
      else return;
      event.preventDefault();
    }
  }

  const drawings = new WeakMap();

  function updateAll() {
    for (const stage of document.querySelectorAll(".graph-stage")) {
      if (!drawings.has(stage)) drawings.set(stage, new Drawing(stage));
      drawings.get(stage).update();
    }
  }

  document.addEventListener("memtap:updated", updateAll);
  document.addEventListener("DOMContentLoaded", updateAll);
  updateAll();
})();
