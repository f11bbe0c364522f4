import pytest
from hypothesis import given
from hypothesis import strategies as st
from memtap.attribution.beliefs.diffs import diff

MARKS = {"same": "{}", "removed": "[-{}-]", "added": "[+{}+]"}


def marked(old, new):
    return "".join(MARKS[piece.kind].format(piece.text) for piece in diff(old, new))


def changes(old, new):
    return [(piece.kind, piece.text) for piece in diff(old, new) if piece.kind != "same"]


def length(pieces, without):
    return sum(len(piece.text) + piece.omitted for piece in pieces if piece.kind != without)


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("Lives in Denver.", "Lives in Denmark.", "Lives in [-Denver-][+Denmark+]."),
        ("Has a red car now", "Has two blue bikes now", "Has [-a red car-][+two blue bikes+] now"),
        ("Allergic to nuts and kiwi", "Allergic to nuts", "Allergic to nuts[- and kiwi-]"),
        ("用户住在北京市", "用户住在上海市", "用户住在[-北京-][+上海+]市"),
        ("Family: 👨‍👩‍👧", "Family: 👨‍👩‍👦", "Family: [-👨‍👩‍👧-][+👨‍👩‍👦+]"),
        ("From 🇸🇪 👍🏻", "From 🇸🇮 👍🏻", "From [-🇸🇪-][+🇸🇮+] 👍🏻"),
        ("Likes cafe", "Likes cafe\u0301", "Likes [-cafe-][+cafe\u0301+]"),
        ("", "New", "[+New+]"),
        ("Same", "Same", "Same"),
        ("", "", ""),
    ],
)
def test_whole_words_and_whole_emoji_are_marked(old, new, shown):
    assert marked(old, new) == shown


texts = st.lists(
    st.sampled_from(["a", "b ", " ", "\n", "北", "👍", "\u200d", "\u0301", ".", "word " * 45]), max_size=8
).map("".join)


@given(texts, texts)
def test_the_pieces_account_for_both_texts(old, new):
    pieces = diff(old, new)
    assert (length(pieces, "added"), length(pieces, "removed")) == (len(old), len(new))
    if not any(piece.omitted for piece in pieces):
        assert "".join(piece.text for piece in pieces if piece.kind != "added") == old
        assert "".join(piece.text for piece in pieces if piece.kind != "removed") == new


def test_one_word_is_found_in_a_huge_text_and_the_rest_is_folded():
    filler = "and so on " * 100_000
    old, new = (f"{filler}{city} {filler}" for city in ("Denver", "Denmark"))
    assert changes(old, new) == [("removed", "Denver"), ("added", "Denmark")]
    assert sum(len(piece.text) for piece in diff(old, new)) < 2000


def test_changes_far_apart_are_found_by_sentence():
    filler = "".join(f"Fact number {i}. " for i in range(3000))
    assert changes(f"Has a cat. {filler}Is 30.", f"Has a dog. {filler}Is 31.") == [
        *(("removed", "Has a cat. "), ("added", "Has a dog. ")),
        *(("removed", "Is 30."), ("added", "Is 31.")),
    ]


@pytest.mark.parametrize("words", [2000, 200_000])
def test_a_diff_of_texts_that_differ_everywhere_is_cut_and_says_by_how_much(words):
    old, new = (" ".join(f"{side}{i}" if i % 2 else "and" for i in range(words)) for side in "xy")
    pieces = diff(old, new)
    assert sum(len(piece.text) for piece in pieces) < 12_000
    assert (length(pieces, "added"), length(pieces, "removed")) == (len(old), len(new))
