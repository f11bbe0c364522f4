// Where the evolution graph's cards and lines go. Only numbers: graph.js measures and draws.
//
// Lanes are columns, and each moment is a row. dagre lays out one moment at a time, with the lanes as its ranks: it
// places the cards, the lines' marks and the bends that lead a line round other cards. The rows are then stacked, so
// time order cannot be traded for fewer crossings, and a new moment moves nothing above it. A line that leaves its
// row goes on along a track in the gutter between two lanes.
//
//   card   {id, lane, row, height}, oldest first      gains x, y
//   line   {from, to, style}, between two cards       gains points, mark
const graphLayout = (() => {
  "use strict";

  const MARK = { width: 30, height: 18 };
  const CARD_GAP = 26;
  const ROW_PADDING = 13;
  const TRACK_GAP = 7;
  const ARROW_ROOM = 16;
  const GUTTER = MARK.width + TRACK_GAP + ARROW_ROOM; // With one track.

  const middle = (card) => card.y + card.height / 2;
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

  function groups(items, keyOf) {
    const found = new Map();
    for (const item of items) found.set(keyOf(item), [...(found.get(keyOf(item)) ?? []), item]);
    return [...found.values()];
  }

  /** A line is laid out from its left card, whichever way it points. Within a lane, that is the earlier one. */
  function routeOf(line, cards) {
    const [left, right] = [line.from, line.to].sort((a, b) => a.lane - b.lane || cards.indexOf(a) - cards.indexOf(b));
    const lane = cards.filter((card) => card.lane === left.lane);
    const isPlumb = lane[lane.indexOf(left) + 1] === right;
    return { line, left, right, isPlumb, gutter: Math.max(left.lane, right.lane - 1), bends: [] };
  }

  /** Sets y for the moment's cards and for the bends of the routes that start in it. Returns the row's bottom. */
  function layOutMoment(cards, routes, top) {
    const graph = new dagre.graphlib.Graph({ multigraph: true });
    const height = Math.max(...cards.map((card) => card.height));
    const lanes = new Map();
    const add = (name, lane, height) => lanes.set(name, lane) && graph.setNode(name, { width: 1, height });
    const nameOf = (card) => `card ${cards.indexOf(card)}`;

    for (const card of cards) add(nameOf(card), card.lane, (card.height = height));
    routes.forEach((route, n) => {
      const staysInRow = cards.includes(route.right) && route.right.lane > route.left.lane;
      route.edge = { v: nameOf(route.left), w: staysInRow ? nameOf(route.right) : `exit ${n}`, name: `${n}` };
      if (!staysInRow) add(route.edge.w, route.gutter + 1, 0);
      graph.setEdge(route.edge, { ...MARK, labelpos: "c" });
    });

    // dagre keeps every second rank for labels. Its own helper nodes may go anywhere.
    const ranker = (ranked) => ranked.nodes().forEach((name) => (ranked.node(name).rank = 2 * (lanes.get(name) ?? 0)));
    const constraints = groups(cards, (card) => card.lane).flatMap((lane) =>
      lane.slice(1).map((card, n) => ({ left: nameOf(lane[n]), right: nameOf(card) })),
    );
    graph.setGraph({ rankdir: "LR", align: "UL", nodesep: CARD_GAP, edgesep: 2, marginy: ROW_PADDING, ranker });
    dagre.layout(graph, { constraints });

    for (const card of cards) card.y = top + graph.node(nameOf(card)).y - height / 2;
    for (const route of routes) route.bends = graph.edge(route.edge).points.slice(1, -1).map((point) => top + point.y);
    return top + graph.graph().height;
  }

  /** Lines of one style that end at one card share a trunk. Trunks share a track where they do not meet. */
  function assignTracks(routes) {
    const trunks = groups(routes, ({ right, line }) => `${right.id} ${line.style} ${line.to === right}`);
    for (const arriving of groups(trunks, ([route]) => route.right)) {
      const level = arriving.filter((trunk) => trunk.every(isLevel));
      const others = arriving.filter((trunk) => !level.includes(trunk));
      const card = arriving[0][0].right;
      others.forEach((trunk, n) => {
        // The middle of a card's side is for a level line, and on its right side for the lines that leave it.
        const room = level.length || trunk[0].left.lane === card.lane ? card.height / 2 - 6 : card.height;
        for (const route of trunk) route.entry = card.y + (room * (n + 1)) / (others.length + 1);
      });
      for (const route of level.flat()) route.entry = route.bends.at(-1);
    }

    const spans = trunks.map((trunk) => {
      const ys = trunk.flatMap((route) => [route.bends.at(-1), route.entry]);
      return { trunk, top: Math.min(...ys), bottom: Math.max(...ys) };
    });
    const tracks = [];
    for (const span of spans.filter(({ top, bottom }) => bottom - top > 1).sort((a, b) => b.top - a.top)) {
      const isFree = (track) => track.every((other) => other.top > span.bottom + 8 || other.bottom < span.top - 8);
      const track = tracks.find(isFree) ?? tracks[tracks.push([]) - 1];
      track.push(span);
      for (const route of span.trunk) route.track = tracks.indexOf(track);
    }
    return Math.max(tracks.length, 1);
  }

  function isLevel({ left, right, bends }) {
    return left.lane !== right.lane && Math.abs(bends.at(-1) - middle(right)) < 1;
  }

  function trace(route, xs, width) {
    const { left, right, bends } = route;
    if (route.isPlumb) {
      const [x, from, to] = [left.x + width / 2, left.y + left.height, right.y];
      return { points: [[x, from], [x, to]], mark: [x, (from + to) / 2 - 3] };
    }
    // Bends alternate: one in each gutter, one in each lane that is crossed.
    const [side, start] = [left.x + width, clamp(bends[0], left.y + 8, left.y + left.height - 8)];
    const points = [[side, start], [side + 4, start], [side + 4, bends[0]]];
    for (let lane = left.lane + 1; lane <= route.gutter; lane++) {
      const [x, y] = [xs[lane] - ARROW_ROOM / 2, bends[2 * (lane - left.lane) - 1]];
      points.push([x, points.at(-1)[1]], [x, y]);
    }
    const track = xs[route.gutter] + width + MARK.width + TRACK_GAP * ((route.track ?? 0) + 1);
    const end = right.lane === left.lane ? right.x + width : right.x;
    points.push([track, points.at(-1)[1]], [track, route.entry], [end, route.entry]);
    return { points, mark: [side + MARK.width / 2 + 3, bends[0]] };
  }

  /** `left` and `top` are kept free, for the times and the lanes' names. */
  function layOut(cards, lines, { width, left, top }) {
    const routes = lines.map((line) => routeOf(line, cards));
    const bent = routes.filter((route) => !route.isPlumb);
    const rows = groups(cards, (card) => card.row).map((moment) => {
      const row = { top, first: moment[0] };
      row.bottom = top = layOutMoment(moment, bent.filter((route) => moment.includes(route.left)), top);
      return row;
    });

    const xs = [left];
    const lastLane = Math.max(...cards.map((card) => card.lane));
    for (let lane = 0; lane <= lastLane; lane++) {
      const passing = bent.filter((route) => route.gutter === lane);
      const gutter = GUTTER + TRACK_GAP * (assignTracks(passing) - 1);
      xs.push(xs[lane] + width + (lane < lastLane || passing.length ? gutter : ROW_PADDING));
    }
    for (const card of cards) card.x = xs[card.lane];
    for (const route of routes) {
      Object.assign(route.line, trace(route, xs, width));
      if (route.line.to === route.left) route.line.points.reverse();
    }
    return { rows, xs, width: xs.at(-1), height: top };
  }

  /** An SVG path through the points, with round corners. */
  function pathOf(all, radius = 9) {
    const distance = ([x, y], [u, v]) => Math.hypot(u - x, v - y);
    const apart = all.filter((point, n) => n === 0 || distance(point, all[n - 1]) > 0.5);
    const isStraight = (a, b, c) => distance(a, b) + distance(b, c) - distance(a, c) < 0.01;
    const points = apart.filter((point, n) => !apart[n - 1] || !apart[n + 1] || !isStraight(apart[n - 1], point, apart[n + 1]));
    const towards = (from, to) => {
      const share = Math.min(radius / distance(from, to), 0.5);
      return [from[0] + (to[0] - from[0]) * share, from[1] + (to[1] - from[1]) * share];
    };
    const corners = points.slice(1, -1).map((at, n) => `L${towards(at, points[n])}Q${at} ${towards(at, points[n + 2])}`);
    return `M${points[0]}${corners.join("")}L${points.at(-1)}`;
  }

  return { layOut, pathOf, GUTTER };
})();
