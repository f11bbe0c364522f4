"""MemFail's files, in invented rows of their layout."""

import csv
import io

import pytest
from memtap.errors import InputError
from memtap.stress.generated import generate
from memtap.stress.published import read_file, read_published
from memtap.stress.tasks import TASKS

from tests.bench.data import MEMFAIL, write

SOUPS, HOPS = MEMFAIL["coexisting_facts_dataset.csv"], MEMFAIL["long_hop_chains.csv"]
RULE = MEMFAIL["conditional_facts_dataset_easy.csv"]


def table(*rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue()


def saved(folder, text, encoding="utf-8"):
    (path := folder / "rows.csv").write_bytes(text.encode(encoding))
    return path


def test_a_folder_gives_every_task_and_its_other_files_are_passed_over(tmp_path):
    (inner := tmp_path / "datasets").mkdir()
    write(inner)
    (inner / "scores.csv").write_text("system,score\nmem0,1\n")
    (inner / "._persona_dataset.csv").write_bytes(b"\0\5\x16\7")
    found = read_published([tmp_path, inner / "long_hop_chains.csv"])
    assert {task: len(rows) for task, rows in found.items()} == dict.fromkeys(TASKS, 1)
    [question] = found["long-hop"][0].asked()
    assert (question.expected, question.text[-27:]) == ("nap early", "A. nap early\nB. sing loudly")


@pytest.mark.parametrize("task", ["conditional-easy", "conditional-hard"])
def test_the_conditional_sets_are_told_apart_under_any_name(task, tmp_path):
    rows = [
        RULE | {"behavior": row.behavior, "condition": row.condition, "entity_facts": row.essay}
        for row in generate(task, 6, 0)
    ]
    assert read_file(saved(tmp_path, table(*rows)))[0] == task


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (table(SOUPS, delimiter=";"), "utf-8-sig"),
        (table(SOUPS, delimiter="\t"), "utf-16"),
        ("Soups, second draft\n\n" + table(SOUPS) + ",,,,\n", "cp1252"),
        (table({name.replace("_", " ").title(): cell for name, cell in reversed(SOUPS.items())}), "utf-8"),
        (table(SOUPS | {"preferences": "['borscht', 'ramen']"}), "utf-8"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text, encoding, tmp_path):
    plain = read_file(saved(tmp_path, table(SOUPS)))
    assert plain[1][0].items == ("borscht", "ramen")
    assert read_file(saved(tmp_path, text, encoding)) == plain


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(SOUPS, SOUPS | {"preferences": '["ramen"]'}), "line 3: it has 1 `preferences` but 2"),
        (table(SOUPS | {"preferences": "borscht"}), "line 2: `preferences` must be a JSON list"),
        (table(RULE | {"condition_met": "maybe"}), "must be yes or no"),
        (table(RULE | {"question": " "}), "`question` is empty"),
        (table(HOPS | {"correct_choice": "E"}), "must be the letter of a choice"),
        (table(HOPS | {"fact_4": "Odo snores."}), "an empty `fact_` column"),
        (table({name: cell for name, cell in RULE.items() if name != "condition_met"}), "lacks `condition_met`"),
        (table(SOUPS) + 'a,"b\n', "line 3: a quote is not closed"),
        (table(SOUPS).splitlines()[0], "no rows"),
        ("question,expected\nWhere?,Here\n", "no header with the columns"),
        ("", "It is empty"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_file(saved(tmp_path, text))
