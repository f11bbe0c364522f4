"""Times each view of the UI in real Chromium, on a small recording and on a large one.

A figure is the time from asking for a view until a frame is drawn with every section loaded: the median of the rounds,
taken in turns at the two sizes. "First" is the large recording's first visit, before anything is cached.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import click
from memtap.model import END_OF_TIME
from memtap.store import Recording
from memtap.web.pages import link
from playwright.sync_api import Browser, Page, sync_playwright

# Last in the path, so that the root's modules shadow no library.
sys.path.append(str(Path(__file__).resolve().parent.parent))

from scripts.bench.tables import table
from scripts.scale import recordings
from scripts.scale.measures import in_turns
from scripts.scale.plants import History

Views = dict[str, str]
"""The address of each view, by its name in the table."""

_SEED, _USERS = 1, 25
_SLIDING = "One step of the slider"
_WHEN_SHOWN = """async () => {
    const frame = () => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    do await frame(); while (document.querySelector("[aria-busy=true]"));
    return performance.now();
}"""
_SLIDE = """async () => {
    const slider = document.getElementById("step"), began = performance.now();
    slider.stepDown();
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    await new Promise((updated) => document.addEventListener("memtap:updated", updated, { once: true }));
    await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    return performance.now() - began;
}"""


def operations(path: Path, size: int) -> Views:
    history = History(f"first-{_SEED}", recordings.START)
    recordings.record(path, history.turns())
    for reached in recordings.grow(path, _SEED, size, users=_USERS):
        click.echo(f"{path.name}: {reached:,} operations", err=True)
    return _user_views(path, history)


def memories(path: Path, size: int) -> Views:
    history = History(f"keeper-{_SEED}", recordings.START, size)
    recordings.record(path, history.turns())
    return _user_views(path, history)


def chat(path: Path, turns: int) -> Views:
    recordings.record(path, recordings.long_chat(_SEED, turns))
    with Recording.open(path) as recording:
        last = next(recording.graph.operations.newest()).id
    return _answer_views(last, "my sister", last)


def _answer_views(answer: str, expected: str, operation: str) -> Views:
    return {
        "Answers": "/",
        "Answers with a common word": link("/", text="work"),
        "Answers with an absent word": link("/", text="xylophone"),
        "Answers of an absent session": link("/", session="none"),
        "An answer": f"/answers/{answer}",
        "Its verdict": link(f"/answers/{answer}", expected=expected),
        "Its prompt": f"/answers/{answer}/prompt",
        "Its graph": link("/graph", operation=answer),
        "An operation": f"/operations/{operation}",
        "Health": "/health",
    }


def _user_views(path: Path, history: History) -> Views:
    """Of the oldest memory, which the most searches have had the chance to return."""
    plant = history.plants[0]
    with Recording.open(path) as recording:
        memory = recording.graph.memories.live(END_OF_TIME - 1, user=plant.user)[0].memory
    return _answer_views(plant.answer, plant.expected or "", plant.cause or plant.answer) | {
        "A user's answers": link("/", user=plant.user),
        "Users": "/beliefs",
        "A user's memories": link("/beliefs", user=plant.user),
        "Those with a common word": link("/beliefs", user=plant.user, text="work"),
        _SLIDING: link("/beliefs", user=plant.user),
        "A memory": link("/memory", id=memory),
        "A memory's graph": link("/graph", memory=memory),
        "Extractions": link("/extractions", user=plant.user),
        "Extractions with an absent fate": link("/extractions", user=plant.user, fate="rejected"),
    }


PARTS: dict[str, tuple[Callable[[Path, int], Views], tuple[int, int], str]] = {
    "operations": (operations, (10_000, 100_000), "operations"),
    "memories": (memories, (1_000, 10_000), "memories of one user"),
    "chat": (chat, (100, 1_000), "turns"),
}


@contextmanager
def _opened(browser: Browser, db: Path) -> Generator[Page]:
    command = [sys.executable, "-P", "-m", "memtap", "ui", "--port", "0", "--json", "--db", str(db)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (greeting := server.stdout and server.stdout.readline()):
                raise click.ClickException(f"memtap ui did not start on {db}.")
            with browser.new_context(base_url=json.loads(greeting)["ui_url"]) as window:
                window.set_default_timeout(120_000)
                page = window.new_page()
                page.goto("/api")  # So that no view is charged with the server's start.
                yield page
        finally:
            server.terminate()


def _milliseconds(page: Page, name: str, address: str) -> float:
    page.goto(address)
    shown = page.evaluate(_WHEN_SHOWN)
    taken = page.evaluate(_SLIDE) if name == _SLIDING else shown
    page.goto("/healthz")  # A live page would go on asking, while the other size is timed.
    return taken


def _rows(pages: list[Page], views: list[Views], rounds: int, faults: list[str]) -> Iterator[list[str]]:
    for name in views[0]:
        small, large = (partial(_milliseconds, page, name, of[name]) for page, of in zip(pages, views, strict=True))
        known, _, first = len(faults), small(), large()
        cells = [*in_turns(rounds, small, large).cells(0), f"{first:,.0f}"]
        yield [name, *(cells if len(faults) == known else ["failed"] * len(cells))]


@click.command(context_settings={"show_default": True})
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--part", "parts", type=click.Choice(list(PARTS)), multiple=True, help="Only this table.")
@click.option("--rounds", type=click.IntRange(1), default=5)
@click.option("--chromium", default="chromium", envvar="CHROMIUM", help="The browser's command.")
def main(folder: Path, parts: tuple[str, ...], rounds: int, chromium: str) -> None:
    """Time the UI at two sizes. Recordings are kept in FOLDER, and those of bench_scale.py serve too."""
    if not (executable := shutil.which(chromium)):
        raise click.ClickException(f"There is no command {chromium!r}. Install Chromium, or name it with --chromium.")
    folder.mkdir(parents=True, exist_ok=True)
    faults: list[str] = []
    for part in parts or PARTS:
        build, sizes, unit = PARTS[part]
        paths = [folder / f"{part}-{size}-seed{_SEED}.db" for size in sizes]
        views = [build(path, size) for path, size in zip(paths, sizes, strict=True)]
        with ExitStack() as stack:
            browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=executable)
            pages = [stack.enter_context(_opened(browser, path)) for path in paths]
            for page in pages:
                page.on("pageerror", lambda error: faults.append(str(error)))
                page.on("response", lambda got: faults.append(f"{got.status} {got.url}") if got.status >= 400 else None)
            header = ["ms until shown", f"{sizes[0]:,}", f"{sizes[1]:,} {unit}", "Ratio", "First"]
            click.echo(table(header, _rows(pages, views, rounds, faults)) + "\n")
    if faults:
        raise click.ClickException("Some views failed:\n" + "\n".join(dict.fromkeys(faults)))


if __name__ == "__main__":
    main()
