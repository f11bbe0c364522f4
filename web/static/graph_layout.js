// Where the evolution graph's cards and lines go. Only numbers: graph.js measures and draws.
//
// Lanes are columns, and each moment is a row. dagre lays out one row at a time, with the lanes as its ranks: it
// places the cards, the lines' marks and the bends that lead a line round other cards. The rows are then stacked, so
// a new moment moves nothing above it. A line that leaves its row goes on along a track in the gutter between lanes.
//
// Invariant: no card's top is above that of an earlier card.
//
//   card   {id, lane, row, height}, oldest first   gains x, y
//   line   {from, to, style}, between two cards    gains points, mark
const graphLayout = (() => {
  "use strict";

  const MARK = { width: 32, height: 18 };
  const CARD_GAP = 26;
  const ROW_PADDING = 13;
  const TRACK_GAP = 7;
  const ARROW_ROOM = 14;
  const GUTTER = MARK.width + TRACK_GAP + ARROW_ROOM; // With one track.

  const middle = (card) => card.y + card.height / 2;
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

  function groups(items, keyOf) {
    const found = new Map();
    for (const item of items) found.set(keyOf(item), [...(found.get(keyOf(item)) ?? []), item]);
    return [...found.values()];
  }

  // Routes

  /** A line is laid out from its left card, whichever way it points. Within a lane, that is the earlier one. */
  function routeOf(line, cards) {
    const [left, right] = [line.from, line.to].sort((a, b) => a.lane - b.lane || cards.indexOf(a) - cards.indexOf(b));
    const lane = cards.filter((card) => card.lane === left.lane);
    const isPlumb = lane[lane.indexOf(left) + 1] === right;
    return { line, left, right, isPlumb, gutter: Math.max(left.lane, right.lane - 1) };
  }

  /** Like lines share a trunk at the end where more of them meet. Each has its mark at its other end. */
  function bundle(routes) {
    const kindOf = ({ line, gutter, right }) => `${gutter} ${line.style} ${line.to === right}`;
    const trunkAt = (end, route) => `${end} ${route[end].id} ${kindOf(route)}`;
    const leaving = routes.filter((route) => route.left.row !== route.right.row);
    const company = (end, route) => leaving.filter((other) => trunkAt(end, other) === trunkAt(end, route)).length;
    for (const route of routes) {
      route.fansOut = leaving.includes(route) && company("left", route) > company("right", route);
      route.trunk = trunkAt(route.fansOut ? "left" : "right", route);
    }
  }

  // Rows

  /** Sets y for these cards, and for the bends of the routes that start at them. Returns the row's bottom. */
  function place(cards, routes, top) {
    const graph = new dagre.graphlib.Graph();
    const height = Math.max(...cards.map((card) => card.height));
    const nameOf = (card) => `card ${cards.indexOf(card)}`;
    const staysInRow = (route) => cards.includes(route.right) && route.right.lane > route.left.lane;
    const lanes = new Map();

    function add(name, lane, height) {
      lanes.set(name, lane);
      graph.setNode(name, { width: 1, height });
    }

    for (const card of cards) add(nameOf(card), card.lane, height);
    // dagre keeps the order in which it is given them: the short lines of the row itself first.
    const own = routes.filter((route) => cards.includes(route.left));
    own.sort((a, b) => staysInRow(b) - staysInRow(a) || a.gutter - b.gutter);
    own.forEach((route, n) => {
      const exit = route.fansOut ? route.trunk : `exit ${n}`;
      route.edge = { v: nameOf(route.left), w: staysInRow(route) ? nameOf(route.right) : exit };
      if (!staysInRow(route)) add(exit, route.gutter + 1, 0);
      graph.setEdge(route.edge, { ...MARK, labelpos: "c" });
    });

    // Every second rank is dagre's, for labels. Its own helper nodes may go anywhere.
    const ranker = (ranked) => ranked.nodes().forEach((name) => (ranked.node(name).rank = 2 * (lanes.get(name) ?? 0)));
    graph.setGraph({ rankdir: "LR", align: "UL", nodesep: CARD_GAP, edgesep: 2, marginy: ROW_PADDING, ranker });
    dagre.layout(graph, { disableOptimalOrderHeuristic: true });

    for (const card of cards) card.y = top + graph.node(nameOf(card)).y - height / 2;
    for (const route of own) route.bends = graph.edge(route.edge).points.slice(1, -1).map((point) => top + point.y);
    return top + graph.graph().height;
  }

  /** One row, or several if a card would stand above an earlier one. */
  function rowsOf(cards, routes, top) {
    const bottom = place(cards, routes, top);
    const early = cards.findIndex((card, n) => n > 0 && card.y < cards[n - 1].y);
    if (early > 0) {
      const above = rowsOf(cards.slice(0, early), routes, top);
      return [...above, ...rowsOf(cards.slice(early), routes, above.at(-1).bottom)];
    }
    const height = Math.max(...cards.map((card) => card.height));
    for (const card of cards) card.height = height;
    return [{ top, bottom, first: cards[0] }];
  }

  // Gutters

  const isLevel = ({ left, right, bends }) => left.lane !== right.lane && Math.abs(bends.at(-1) - middle(right)) < 1;

  /** Where each line meets its right card. The middle of a side is for a level line, or for those that leave. */
  function assignEntries(routes) {
    for (const arriving of groups(routes, (route) => route.right)) {
      const [{ left, right: card }] = arriving;
      const trunks = groups(arriving.filter((route) => !isLevel(route)), (route) => route.trunk);
      const room = arriving.some(isLevel) || left.lane === card.lane ? card.height / 2 - 4 : card.height;
      for (const route of arriving) {
        const slot = trunks.findIndex((trunk) => trunk.includes(route));
        route.entry = slot < 0 ? route.bends.at(-1) : card.y + (room * (slot + 1)) / (trunks.length + 1);
      }
    }
  }

  /** Trunks share a track where they do not meet. Returns how many tracks it took. */
  function assignTracks(routes) {
    const spans = groups(routes.filter((route) => !isLevel(route)), (route) => route.trunk).map((trunk) => {
      const ys = trunk.flatMap((route) => [route.bends.at(-1), route.entry]);
      return { trunk, top: Math.min(...ys), bottom: Math.max(...ys) };
    });
    const tracks = [];
    for (const span of spans.sort((a, b) => b.top - a.top)) {
      const isFree = (track) => track.every((other) => other.top > span.bottom + 8 || other.bottom < span.top - 8);
      if (!tracks.some(isFree)) tracks.push([]);
      const track = tracks.findIndex(isFree);
      tracks[track].push(span);
      for (const route of span.trunk) route.track = track;
    }
    return Math.max(tracks.length, 1);
  }

  function gutterFor(routes) {
    assignEntries(routes);
    const hasMarksOnRight = routes.some((route) => route.fansOut && route.right.lane > route.left.lane);
    return GUTTER + TRACK_GAP * (assignTracks(routes) - 1) + (hasMarksOnRight ? MARK.width - 4 : 0);
  }

  function trace({ left, right, isPlumb, fansOut, gutter, bends, entry, track = 0 }, xs, width) {
    if (isPlumb) {
      const [x, from, to] = [left.x + width / 2, left.y + left.height, right.y];
      return { points: [[x, from], [x, to]], mark: [x, (from + to) / 2 - 3] };
    }
    const [side, start] = [left.x + width, clamp(bends[0], left.y + 8, left.y + left.height - 8)];
    const points = [[side, start], [side + 5, start], [side + 5, bends[0]]];
    const turn = (x, y) => points.push([x, points.at(-1)[1]], [x, y]);
    // Bends alternate: one in each gutter, one in each lane that is crossed.
    for (let lane = left.lane + 1; lane <= gutter; lane++) {
      turn(xs[lane] - ARROW_ROOM / 2, bends[2 * (lane - left.lane) - 1]);
    }
    turn(xs[gutter] + width + MARK.width + TRACK_GAP * (track + 1), entry);
    const [end, outward] = right.lane === left.lane ? [side, 1] : [right.x, -1];
    points.push([end, entry]);
    return { points, mark: fansOut ? [end + outward * 24, entry] : [side + MARK.width / 2 + 3, bends[0]] };
  }

  /** Where lines crowd into one side of a card, a mark moves to the nearest free spot on its own line. */
  function spreadMarks(lines, cards, width) {
    const placed = [];
    const isClearOf = ([x, y], [u, v], across, down) => Math.abs(u - x) >= across || Math.abs(v - y) >= down;
    const isFree = (spot) =>
      placed.every((mark) => isClearOf(spot, mark, MARK.width - 4, MARK.height - 2)) &&
      cards.every((it) => isClearOf(spot, [it.x + width / 2, middle(it)], (width + MARK.width) / 2, it.height / 2 + 4));
    for (const line of lines) {
      const nearestFirst = (a, b) => distance(a, line.mark) - distance(b, line.mark);
      if (!isFree(line.mark)) line.mark = spotsOn(line.points).sort(nearestFirst).find(isFree) ?? line.mark;
      placed.push(line.mark);
    }
  }

  /** `left` and `top` are kept free, for the times and the lanes' names. */
  function layOut(cards, lines, { width, left, top }) {
    const routes = lines.map((line) => routeOf(line, cards));
    const bent = routes.filter((route) => !route.isPlumb);
    bundle(bent);

    const rows = [];
    for (const row of groups(cards, (card) => card.row)) rows.push(...rowsOf(row, bent, rows.at(-1)?.bottom ?? top));

    const xs = [left];
    const lastLane = Math.max(...cards.map((card) => card.lane));
    for (let lane = 0; lane <= lastLane; lane++) {
      const passing = bent.filter((route) => route.gutter === lane);
      xs.push(xs[lane] + width + (lane < lastLane || passing.length ? gutterFor(passing) : ROW_PADDING));
    }
    for (const card of cards) card.x = xs[card.lane];

    for (const route of routes) {
      Object.assign(route.line, trace(route, xs, width));
      if (route.line.to === route.left) route.line.points.reverse();
      route.line.points = corners(route.line.points);
    }
    spreadMarks(lines, cards, width);
    return { rows, xs, width: xs.at(-1), height: rows.at(-1).bottom };
  }

  // Paths

  const distance = ([x, y], [u, v]) => Math.hypot(u - x, v - y);
  const between = ([x, y], [u, v], share) => [x + (u - x) * share, y + (v - y) * share];

  function corners(points) {
    const apart = points.filter((point, n) => n === 0 || distance(point, points[n - 1]) > 0.5);
    const bends = (a, b, c) => !a || !c || distance(a, b) + distance(b, c) - distance(a, c) > 0.01;
    return apart.filter((point, n) => bends(apart[n - 1], point, apart[n + 1]));
  }

  function spotsOn(points, step = 6) {
    return points.slice(1).flatMap((to, n) => {
      const count = Math.ceil(distance(points[n], to) / step);
      return Array.from({ length: count }, (_, at) => between(points[n], to, at / count));
    });
  }

  /** An SVG path through the points, with round corners. */
  function pathOf(points, radius = 9) {
    const towards = (from, to) => between(from, to, Math.min(radius / distance(from, to), 0.5));
    const turns = points.slice(1, -1).map((at, n) => `L${towards(at, points[n])}Q${at} ${towards(at, points[n + 2])}`);
    return `M${points[0]}${turns.join("")}L${points.at(-1)}`;
  }

  return { layOut, pathOf, GUTTER };
})();
