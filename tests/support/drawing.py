"""Reading the evolution graph off the screen."""

from itertools import combinations, pairwise

_MEASURE = r"""() => {
  const boxOf = (element) => element.getBoundingClientRect().toJSON();
  const along = (path) => [...path.getAttribute("d").matchAll(/([-\d.]+),([-\d.]+)/g)].map(([, x, y]) =>
    new DOMPoint(x, y).matrixTransform(path.getScreenCTM())).map(({ x, y }) => [x, y]);
  const timeOf = (id) => document.querySelector(`[data-node="${CSS.escape(id)}"]`).dataset.at;
  return {
    cards: [...document.querySelectorAll(".graph-node")].map((card) =>
      ({ id: card.dataset.id, at: timeOf(card.dataset.id), ...boxOf(card.querySelector("foreignObject")) })),
    lines: [...document.querySelectorAll(".graph-canvas .graph-edge")].map((line) =>
      ({ id: line.dataset.id, points: along(line.querySelector(".line")), mark: boxOf(line.querySelector(".pill")) })),
    sideways: document.documentElement.scrollWidth > innerWidth,
  };
}"""


def _overlap(a, b):
    return (
        min(a["right"], b["right"]) - max(a["x"], b["x"]) > 1
        and min(a["bottom"], b["bottom"]) - max(a["y"], b["y"]) > 1
    )


def _holds(box, point, margin):
    return (
        box["x"] - margin < point[0] < box["right"] + margin and box["y"] - margin < point[1] < box["bottom"] + margin
    )


def _crosses(box, a, b):
    """A line's segments are level or plumb, so each is its own bounding box."""
    (left, right), (top, bottom) = sorted((a[0], b[0])), sorted((a[1], b[1]))
    return left < box["right"] - 1 and right > box["x"] + 1 and top < box["bottom"] - 1 and bottom > box["y"] + 1


def flaws(page):
    """All that makes the drawing untrue or hard to read."""
    page.wait_for_selector(".graph-node")
    seen = page.evaluate(_MEASURE)
    cards, lines = sorted(seen["cards"], key=lambda card: card["at"]), seen["lines"]
    by_id = {card["id"]: card for card in cards}
    boxes = [*cards, *(line["mark"] | {"id": line["id"]} for line in lines)]
    found = [f"{a['id']} overlaps {b['id']}" for a, b in combinations(boxes, 2) if _overlap(a, b)]
    for a, b in pairwise(cards):
        if b["y"] < a["y"] - 0.5 or (abs(b["y"] - a["y"]) <= 0.5 and b["x"] < a["x"]):
            found.append(f"{b['id']} stands before the earlier {a['id']}")
    for line in lines:
        source, target = (by_id[id] for id in line["id"].split(">"))
        if not (_holds(source, line["points"][0], 2) and _holds(target, line["points"][-1], 2)):
            found.append(f"{line['id']} does not join its cards")
        found += [
            f"{line['id']} crosses {c['id']}"
            for c in cards
            if any(_crosses(c, *ends) for ends in pairwise(line["points"]))
        ]
    return found + ["the page scrolls sideways"] * seen["sideways"]
