"""A layout that is learned from some hits sets out any others as the agent would."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from memtap.attribution.fix.layout import Item, learn_layout

AGENTS = [
    lambda items: "Known:\n" + "".join(f"* {item.text}\n" for item in items) + "Answer now.",
    lambda items: "\n\n".join(f"[{n}] {item.fields['day']}: {item.text}" for n, item in enumerate(items)),
    lambda items: "".join(f"<m n='{n}'>{item.text}</m> on {item.fields['day']};" for n, item in enumerate(items, 1)),
    lambda items: json.dumps({"results": [{"memory": item.text, **item.fields} for item in items]}, indent=1),
]
items = st.builds(
    lambda number, text, day: Item(f"Note{number} {text}", {"day": day}),
    st.integers(0, 10**6),
    st.text('ab "é\\\n', max_size=8),
    st.sampled_from(["8 May", "9 May", "1 June"]),
)


def relaid(agent, seen, others):
    prompt = agent(seen)
    layout = learn_layout(prompt, seen, [prompt.index(item.text.split()[0] + " ") for item in seen])
    return prompt[: layout.start] + layout.render(others) + prompt[layout.end :]


@given(
    st.sampled_from(AGENTS),
    st.lists(items, min_size=3, max_size=5, unique_by=lambda item: item.text.split()[0]),
    st.lists(items, min_size=1, max_size=12),
)
def test_other_hits_stand_as_the_agent_would_have_put_them(agent, seen, others):
    seen = [seen[0]._replace(text=seen[0].text + ' "é"'), *seen[1:]]  # Shows how the agent escapes.

    assert relaid(agent, seen, others) == agent(others)


@pytest.mark.parametrize(
    "agent",
    [
        lambda items: "Notes:\n" + "\n".join(f"{n}. {item.text}" for n, item in enumerate(items, 1)),
        lambda items: "Context: " + "\n".join(item.text for item in items),
        lambda items: json.dumps([item.text for item in items]),
    ],
)
def test_from_a_lone_hit_the_usual_layouts_are_guessed(agent):
    one, two = Item("Note1 tea", {}), Item("Note2 jam", {})

    assert relaid(agent, [one], [one, two]) == agent([one, two])
