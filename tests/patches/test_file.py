import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from memtap.errors import InputError
from memtap.patches import Patch, PromptChange, SearchChange, Trial, describe, read_patch, write_patch

from tests.support.source import ROOT

VERIFIED = Patch(
    (PromptChange("Extract facts", append="Keep dates.\nKeep names.", max_tokens=500, temperature=0, why="Cut."),),
    (SearchChange("qdrant", when_hits=5, hits=10, threshold=0.0),),
    verified=True,
    note="It fixed 4 and broke none.",
    held_out=Trial(20, 8, 4, 0, 31.5, "small"),
)
TEXTS = st.text("ab \"'\\\n\r\t\0\x1b\x1a\x7f#=.é😀", min_size=1).filter(str.strip)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "patch.toml"


def test_a_patch_is_written_for_people_and_read_back(file):
    write_patch(VERIFIED, file)
    assert read_patch(file) == VERIFIED
    assert 'status = "verified"' in file.read_text()
    assert 'append = """\nKeep dates.\nKeep names."""' in file.read_text()


@settings(max_examples=60)
@given(TEXTS, TEXTS)
def test_any_text_survives_the_file(tmp_path_factory, one, other):
    patch, file = (
        Patch((PromptChange(one, other, replace={other: one}),), verified=True),
        tmp_path_factory.getbasetemp(),
    )
    write_patch(patch, file / "any.toml")
    assert read_patch(file / "any.toml") == patch


def test_an_edited_change_is_unverified_and_loses_its_figures(file):
    write_patch(VERIFIED, file)
    file.write_text(file.read_text().replace("hits = 10", "hits = 11"))
    patch = read_patch(file)
    assert (patch.verified, patch.held_out, patch.searches[0].hits) == (False, None, 11)
    assert "edited after it was verified" in patch.note


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_comment_a_new_reason_and_a_windows_editor_leave_it_verified(file, encoding):
    write_patch(VERIFIED, file)
    file.write_text("# Ours\n" + file.read_text().replace("Cut.", "Cut short."), encoding, newline="\r\n")
    assert read_patch(file).verified


@pytest.mark.parametrize("status", ["", 'status = "verified"\n'])
def test_a_file_written_by_hand_works_and_cannot_call_itself_verified(file, status):
    file.write_text(f'{status}[search]\nbackend = "Mem0"\nhits = 8\n')
    patch = read_patch(file)
    assert (patch.searches, patch.verified) == ((SearchChange("mem0", hits=8),), False)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('[[prompt]]\nwhen = "a"\napend = "b"', "prompt 1: there is no key 'apend'. Did you mean 'append'?"),
        ('[[prompts]]\nwhen = "a"', "Did you mean 'prompt'?"),
        ('[[prompt]]\nappend = "b"', "'when' is missing"),
        ('[[prompt]]\nwhen = " "\nappend = "b"', "'when' must be some text"),
        ('[[prompt]]\nwhen = "a"', "changes nothing"),
        ('[[prompt]]\nwhen = "a"\nmax_tokens = 0', "'max_tokens' must be a whole number"),
        ('[[prompt]]\nwhen = "a"\ntemperature = nan', "'temperature' must be a number from 0 to 2"),
        ('[[prompt]]\nwhen = "a"\nreplace = { "" = "b" }', "'replace' must be"),
        ('[[search]]\nbackend = "faiss"\nhits = 3', "'backend' must be"),
        ('[[search]]\nbackend = "mem0"\ntop_k = 3', "Did you mean 'hits'?"),
        ('[[search]]\nbackend = "mem0"\nhits = true', "'hits' must be"),
        ('[[search]]\nbackend = "mem0"\nthreshold = 30', "'threshold' must be a number from 0 to 1"),
        ('[[search]]\nbackend = "chroma"\nthreshold = 0.3', "Chroma's queries have no 'threshold'"),
        ("# Nothing yet", "is empty"),
        ("format = 2\nnovelty = 1", "Upgrade memtap"),
        ("status = “verified”", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(file, text, problem):
    file.write_text(text, "utf-8")
    with pytest.raises(InputError, match=re.escape(problem)):
        read_patch(file)


def test_a_patch_that_could_not_be_read_back_leaves_the_old_file_alone(file):
    write_patch(VERIFIED, file)
    with pytest.raises(InputError, match="threshold"):
        write_patch(Patch(searches=(SearchChange("chroma", threshold=0.5),)), file)
    assert read_patch(file) == VERIFIED


def test_a_description_is_one_harmless_line():
    line = describe(PromptChange("You are\na \x1b[31mbot", append="Be\nexact."))
    assert line == 'Model calls whose instructions hold "You are a \\x1b[31mbot": end with "Be exact."'


def test_the_manual_s_example_is_a_patch(file):
    file.write_text(re.findall(r"```toml\n(.*?)```", (ROOT / "docs/patches.md").read_text(), re.DOTALL)[0])
    patch = read_patch(file)
    assert (len(patch.prompts), len(patch.searches)) == (1, 1)
