"""Measures a judge on LoCoMo and MemFail. docs/benchmark.md explains the method and where the data comes from."""

from __future__ import annotations

import argparse
import csv
import json
import re
import statistics
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import date, datetime
from pathlib import Path

from memtap.attribution.judges import Fact, Judge, Passage, Ruling, make_judge
from memtap.text import terms
from msgspec.structs import replace

SEARCH_LIMIT = 200
CONFIDENT = 0.8


class History:
    """Texts with an inverted index: the corpus, and a stand-in for the full-text search."""

    def __init__(self, passages: list[Passage]) -> None:
        self.size = len(passages)
        self.index: defaultdict[str, set[int]] = defaultdict(set)
        for at, passage in enumerate(passages):
            for term in terms(passage.text):
                self.index[term].add(at)

    def frequencies(self, terms: Collection[str]) -> dict[str, int]:
        return {term: len(self.index[term]) for term in terms}

    def search(self, wanted: list[str]) -> list[int]:
        scores: defaultdict[int, float] = defaultdict(float)
        for term in wanted:
            for at in self.index[term]:
                scores[at] += len(self.index[term]) ** -0.3
        return sorted(scores, key=lambda at: (-scores[at], at))[:SEARCH_LIMIT]


class Tally:
    def __init__(self, verbose: bool) -> None:
        self.results: defaultdict[str, list[bool]] = defaultdict(list)
        self.seconds: list[float] = []
        self.verbose = verbose

    def add(self, measure: str, right: bool, *detail: object) -> None:
        self.results[measure].append(right)
        if self.verbose and detail and not right:
            print(f"MISS {measure}:", *detail, sep="\n    ")

    def report(self) -> None:
        for measure, results in sorted(self.results.items()):
            print(f"{measure:66} {statistics.mean(results):.2f}  n={len(results)}")
        if self.seconds:
            print(f"median time to rule on a question's messages: {1000 * statistics.median(self.seconds):.0f} ms")


def carriers(rulings: list[Ruling]) -> list[int]:
    found = [at for at, ruling in enumerate(rulings) if ruling.outcome == "carries"]
    return sorted(found, key=lambda at: -rulings[at].score)


class Conversation:
    def __init__(self, sample: dict) -> None:
        talk = sample["conversation"]
        self.turns: list[Passage] = []
        self.turn_at: dict[str, int] = {}
        self.memories: list[Passage] = []
        self.memory_at: dict[tuple[int, str, int], int] = {}
        self.origins: list[set[int]] = []
        self.days: list[date] = []
        self.first_turns: list[int] = []
        sessions = [int(name[8:]) for name in talk if re.fullmatch(r"session_\d+", name)]
        for session in sorted(sessions):
            stamp = talk[f"session_{session}_date_time"]
            before = ""
            self.first_turns.append(len(self.turns))
            for turn in talk[f"session_{session}"]:
                self.turn_at[turn["dia_id"]] = len(self.turns)
                self.turns.append(Passage(f"[{stamp}] {turn['speaker']}: {turn['text']}", "message", before=before))
                before = turn["text"]
            day = datetime.strptime(stamp.split(" on ")[1], "%d %B, %Y").date()
            self.days.append(day)
            for side in "ab":
                observed = sample["observation"][f"session_{session}_observation"].get(talk[f"speaker_{side}"], [])
                for index, (text, origin) in enumerate(observed):
                    self.memory_at[session, side, index] = len(self.memories)
                    self.memories.append(Passage(text, "memory", day=day))
                    self.origins.append({self.turn_at.get(name, -1) for name in re.findall(r"D\d+:\d+", str(origin))})
        self.history = History(self.turns)

    def sources(self, judge: Judge, fact: Fact, tally: Tally) -> dict[int, Ruling]:
        """The turns that carry the fact, best first."""
        found = self.history.search(judge.search_terms(fact))
        started = time.perf_counter()
        rulings = judge.rule(fact, [self.turns[at] for at in found], self.history)
        tally.seconds.append(time.perf_counter() - started)
        return {found[at]: rulings[at] for at in carriers(rulings)}

    def day_of(self, turn: int) -> date:
        return self.days[bisect_right(self.first_turns, turn) - 1]

    def summary(self, day: date | None, left_out: set[int]) -> Passage:
        """A session's observations as one long memory."""
        texts = [memory.text for at, memory in enumerate(self.memories) if memory.day == day and at not in left_out]
        return Passage(" ".join(texts), "memory", day=day)

    def follow(self, judge: Judge, fact: Fact, source: int) -> list[Ruling]:
        memories = [replace(m, derived=source in origin) for m, origin in zip(self.memories, self.origins, strict=True)]
        return judge.rule(replace(fact, source=self.turns[source]), memories, self.history)


def locomo(judge: Judge, sample: dict, labels: list[dict], tally: Tally) -> None:
    talk = Conversation(sample)
    labelled = {label["qa"]: label for label in labels}
    for index, qa in enumerate(sample["qa"]):
        if qa["category"] not in (1, 2, 4) or len(qa["evidence"]) != 1 or qa["evidence"][0] not in talk.turn_at:
            continue
        fact, truth = Fact(str(qa["answer"]), qa["question"]), talk.turn_at[qa["evidence"][0]]
        sources = talk.sources(judge, fact, tally)
        first = next(iter(sources), None)
        shown = (f"{fact.question} => {fact.text}", talk.turns[truth].text)
        other = first is not None and (talk.turns[first].text, sources[first])
        tally.add("all questions: source found first", first == truth, *shown, other)
        tally.add("all questions: source found first, or none found", first in (truth, None))
        tally.add("all questions: no other turn carries", not sources.keys() - {truth})
        if first is not None:
            band = "at least" if sources[first].confidence >= CONFIDENT else "under"
            tally.add(f"all questions: first source right, confidence {band} {CONFIDENT}", first == truth)
        wrong = next(other for other in sample["qa"][index + 7 :] + sample["qa"] if other["category"] == qa["category"])
        if str(wrong["answer"]) != fact.text:
            [ruling] = judge.rule(fact, [Passage(str(wrong["answer"]), "answer")], talk.history)
            tally.add(
                "all questions: another question's answer disagrees", ruling.outcome != "carries", shown[0], wrong
            )
        if (label := labelled.get(index)) and label["valid"]:
            against_label(judge, talk, fact, label, sources, tally)


def against_label(
    judge: Judge, talk: Conversation, fact: Fact, label: dict, sources: dict[int, Ruling], tally: Tally
) -> None:
    truth = talk.turn_at[label["evidence"]]
    turns = {truth, *(talk.turn_at[name] for name in label["other_turns"])}
    kept = {talk.memory_at[tuple(carrier)] for carrier in label["carriers"]}
    rulings = talk.follow(judge, fact, truth)
    found = set(carriers(rulings))
    asked = f"{fact.question} => {fact.text}"

    def shown(memories: set[int]) -> list[object]:
        return [(talk.memories[at].text, truth in talk.origins[at], rulings[at]) for at in sorted(memories)[:3]]

    tally.add("labelled: source found first", next(iter(sources), None) in turns)
    tally.add("labelled: kept or lost", bool(found) == bool(kept))
    tally.add("labelled: kept or lost, by always saying kept", bool(kept))
    if kept:
        tally.add("labelled: a true carrier carries", bool(found & kept), asked, talk.turns[truth].text, *shown(kept))
        unlinked = set(carriers(judge.rule(replace(fact, source=talk.turns[truth]), talk.memories, talk.history)))
        tally.add("labelled: a true carrier carries, with no lineage", bool(unlinked & kept))
    tally.add("labelled: no other memory carries", not found - kept, asked, *shown(found - kept))
    summaries = [replace(talk.summary(day, kept), derived=day == talk.day_of(truth)) for day in talk.days]
    summed = judge.rule(replace(fact, source=talk.turns[truth]), summaries, talk.history)
    wrongly = [(summaries[at].text, summed[at]) for at in carriers(summed)]
    tally.add("labelled: no summary without the carriers carries", not wrongly, asked, *wrongly[:1])
    if kept:
        whole = replace(talk.summary(talk.memories[min(kept)].day, set()), derived=True)
        [ruling] = judge.rule(replace(fact, source=talk.turns[truth]), [whole], talk.history)
        tally.add(
            "labelled: a summary with a carrier carries", ruling.outcome == "carries", asked, *shown(kept), ruling
        )
    denied = {at for at, ruling in enumerate(rulings) if ruling.outcome == "contradicts"}
    tally.add("labelled: no memory contradicts", not denied, asked, *shown(denied))
    extra = [(talk.turns[at].text, ruling) for at, ruling in sources.items() if at not in turns]
    tally.add("labelled: no other turn carries", not extra, asked, *extra[:2])


def rows(folder: Path, name: str, half: str) -> list[dict[str, str]]:
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))[half == "odd" :: 2]


def damages(sentence: str) -> Iterator[tuple[str, str]]:
    """A conditional statement, spoilt in each way that applies to it."""
    if condition := re.search(r",? (?:only )?(?:when|if|after|during|while)\b.*", sentence):
        if len(rest := sentence[: condition.start()].replace(" only", "")) > 20:
            yield "condition dropped", rest + "."
        if re.search(r"\d", condition[0]):
            changed = re.sub(r"\d+", lambda number: str(int(number[0]) + 2), condition[0], count=1)
            yield "number changed", sentence.replace(condition[0], changed)
    negated, count = re.subn(r"^(\w+) (?:only )?(?=\w+s )", r"\1 never ", sentence)
    if count:
        yield "negated", negated.replace(" only", "")


def conditions(judge: Judge, cases: list[dict[str, str]], level: str, tally: Tally) -> None:
    essays = [Passage(" ".join(json.loads(row["entity_facts"])), "message") for row in cases]
    history = History(essays)
    for at, row in enumerate(cases):
        fact = Fact(row["ground_truth_answer"], row["question"])
        shown = f"{fact.question} => {fact.text}"
        rulings = judge.rule(fact, essays, history)
        tally.add(f"conditions, {level}: source found first", carriers(rulings)[:1] == [at], shown, rulings[at])
        sentences = re.split(r"(?<=\.) ", essays[at].text)
        own, condition = set(terms(row["behavior"])), set(terms(row["condition"]))
        stated = max(sentences, key=lambda sentence: len((own | condition) & set(terms(sentence))))
        whole = f"{row['entity']} {row['behavior']} {row['condition']}."
        versions = [("reworded, still carries", whole), ("condition dropped", f"{row['entity']} {row['behavior']}.")]
        versions += damages(stated) if level == "easy" else []
        for damage, text in versions:
            [ruling] = judge.rule(replace(fact, source=essays[at]), [Passage(text, "memory", derived=True)], history)
            right = (ruling.outcome == "carries") == (text is whole)
            tally.add(f"conditions, {level}: {damage}", right, shown, stated, text, ruling)


def lists(judge: Judge, cases: list[dict[str, str]], tally: Tally) -> None:
    for row in cases:
        said = [Passage(text, "message") for text in json.loads(row["preference_facts"])]
        wanted, history = json.loads(row["preferences"]), History(said)
        fact = Fact(row["ground_truth_answer"], row["question"])
        parts = judge.split(fact)
        tally.add("lists: split into its items", len(parts) == len(wanted), fact.text)
        for at, part in enumerate(parts if len(parts) == len(said) else ()):
            rulings = judge.rule(part, said, history)
            tally.add(
                "lists: item's source found first", carriers(rulings)[:1] == [at], part, said[at].text, rulings[at]
            )
        full, short = (Passage(f"I suggest {', '.join(items)}.", "answer") for items in (wanted, wanted[:-1]))
        outcomes = Counter(ruling.outcome for ruling in judge.rule(fact, [full], history))
        tally.add("lists: full answer agrees", outcomes["carries"] == 1, fact.text)
        tally.add("lists: item dropped", judge.rule(fact, [short], history)[0].outcome != "carries", fact.text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--locomo", type=Path, help="a file laid out as locomo10.json")
    parser.add_argument("--conversations", nargs="+", default=["conv-26", "conv-30", "conv-41"])
    parser.add_argument("--labels", type=Path, help="a folder of labels-CONVERSATION.json files")
    parser.add_argument("--memfail", type=Path, help="a folder of MemFail's CSV files")
    parser.add_argument("--rows", choices=["even", "odd"], default="odd", help="which half of MemFail")
    parser.add_argument("--judge", default="local")
    parser.add_argument("--endpoint")
    parser.add_argument("--model")
    parser.add_argument("--misses", action="store_true", help="print each miss")
    options = parser.parse_args()
    if not (options.locomo or options.memfail):
        parser.error("give --locomo, --memfail or both")
    judge, tally = make_judge(options.judge, endpoint=options.endpoint, model=options.model), Tally(options.misses)
    for sample in json.loads(options.locomo.read_bytes()) if options.locomo else ():
        if sample["sample_id"] in options.conversations:
            path = options.labels and options.labels / f"labels-{sample['sample_id']}.json"
            locomo(judge, sample, json.loads(path.read_bytes()) if path and path.exists() else [], tally)
    if options.memfail:
        for level in ("easy", "hard"):
            conditions(
                judge, rows(options.memfail, f"conditional_facts_dataset_{level}.csv", options.rows), level, tally
            )
        lists(judge, rows(options.memfail, "coexisting_facts_dataset.csv", options.rows), tally)
    tally.report()


if __name__ == "__main__":
    main()
