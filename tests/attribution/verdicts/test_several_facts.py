import pytest

HATS = {
    "fedora": "I often wear a fedora to dinners.",
    "beanie": "A beanie is what I wear on cold days.",
    "bucket": "On sunny weekends I reach for my bucket hat.",
}
CHAIN = {
    "first": "When I go for a night swim I sleep deeply.",
    "second": "When I sleep deeply I wake before dawn.",
    "third": "Whenever I wake before dawn I bake sourdough.",
}


def stages(verdict):
    return {part.fact: part.stage for part in verdict.facts}


@pytest.fixture
def ada(traffic):
    traffic.create()
    traffic.remember("ada", "I play chess and keep bees.", chess="User plays chess", bees="User keeps bees")
    return traffic


def test_each_item_of_a_list_gets_its_own_verdict_and_the_earliest_loss_leads(ada):
    ada.remember("ada", HATS["fedora"], fedora="User wears a fedora to dinners")
    ada.remember("ada", HATS["beanie"], beanie="User wears a beanie on cold days")
    [dropped] = ada.remember("ada", HATS["bucket"])
    _, answer = ada.ask("ada", "Which hats should I pack?", "Pack your fedora.", ["fedora"])

    verdict = ada.explain(answer, "fedora, beanie, bucket hat")
    assert stages(verdict) == {"fedora": "none", "beanie": "retrieval", "bucket hat": "extraction"}
    assert (verdict.stage, verdict.cause.id) == ("extraction", dropped)


def test_items_of_one_message_may_be_stored_apart(ada):
    ada.remember("ada", "I speak Polish and Dutch.", polish="User speaks Polish", dutch="User speaks Dutch")
    search, answer = ada.ask("ada", "Which languages do I speak?", "Polish.", ["polish"])
    assert ada.blame(answer, "Polish and Dutch") == ("retrieval", search)


@pytest.mark.parametrize("lost", CHAIN)
def test_any_link_of_a_chain_can_be_the_one_that_broke(ada, lost):
    for memory, text in CHAIN.items():
        ada.remember("ada", text, **{memory: text})
    delete = ada.delete(lost)
    kept = [memory for memory in CHAIN if memory != lost]
    _, answer = ada.ask("ada", "After a night swim, what do I end up doing?", "I cannot tell.", kept)

    verdict = ada.explain(answer, "bake sourdough")
    assert (verdict.stage, verdict.cause.id) == ("deletion", delete)
    assert [part.stage for part in verdict.facts] == ["deletion" if m == lost else "response" for m in CHAIN]


def test_a_dropped_condition_is_a_lost_fact(ada):
    told = "Rufus howls at the door only when it has been raining."
    extraction, _ = ada.remember("ada", told, howls="Rufus howls at the door")
    _, answer = ada.ask("ada", "It is dry today. Will Rufus howl at the door?", "Yes, he will.", ["howls"])
    assert ada.blame(answer, "No, Rufus only howls when it has been raining") == ("extraction", extraction)


def test_evidence_may_quote_several_messages(ada):
    ada.remember("ada", "My flat is on the ninth floor.", flat="User's flat is on the ninth floor")
    [dropped] = ada.remember("ada", "The lift in our building is broken.")
    _, answer = ada.ask("ada", "Should I order a piano?", "Yes, go ahead.", ["flat"])

    evidence = "My flat is on the ninth floor.\nThe lift in our building is broken."
    assert ada.blame(answer, "No", evidence=evidence) == ("extraction", dropped)


def test_a_link_that_lost_the_end_which_joins_it_is_lost(ada):
    for memory, text in CHAIN.items():
        ada.remember("ada", text, **{memory: text})
    rewrite = ada.write("ada", "first", "When I go for a night swim.", mode="patch")
    _, answer = ada.ask("ada", "After a night swim, what do I end up doing?", "I cannot tell.", list(CHAIN))
    assert ada.blame(answer, "bake sourdough") == ("update", rewrite)


def test_small_talk_that_shares_a_word_with_the_source_is_no_link(ada):
    ada.remember("ada", "Thanks for the tip! My studio opens soon. The weather is lovely.")
    ada.remember(
        "ada", "Good news. The lovely flooring I chose for my studio is cork.", cork="User's studio has cork flooring"
    )
    search, answer = ada.ask("ada", "What flooring is in my studio?", "Oak.", ["chess"])
    verdict = ada.explain(answer, "cork")
    assert (verdict.stage, verdict.cause.id, verdict.facts) == ("retrieval", search, ())


def test_the_options_of_a_question_do_not_put_the_fact_in_the_prompt(ada):
    ada.remember("ada", "My bicycle is a green Brompton.", bike="User's bicycle is a green Brompton")
    question = "Which bicycle is mine?\n\nOptions:\nA. a red Bianchi\nB. a green Brompton"
    search = ada.search("ada", " ".join(question.split()), ["chess"])
    answer = ada.answer(question, "A. a red Bianchi", ["User plays chess"])
    assert ada.blame(answer, "a green Brompton") == ("retrieval", search)


def test_a_long_answer_is_followed_through_each_sentence_that_it_draws_on(ada):
    gear = "Ines always packs a paraffin lantern and woollen mittens."
    food = "She cannot eat sesame seeds or raw celery."
    ada.remember(
        "ada", f"Ines guides night walks. {gear} {food}", gear=gear, food="Ines cannot eat sesame seeds or raw celery."
    )
    search, answer = ada.ask("ada", "What should I bring for Ines?", "Nothing special.", ["gear"])
    expected = "Bring a paraffin lantern and woollen mittens, since she packs those; skip sesame seeds or raw celery."
    verdict = ada.explain(answer, expected)
    assert (verdict.stage, verdict.cause.id) == ("retrieval", search)
    assert sorted(part.stage for part in verdict.facts) == ["response", "retrieval"]


def test_a_reasoned_yes_finds_the_message_that_it_was_reasoned_from(ada):
    told = "Bruno is a retired sailor. He carves wooden gulls on the porch. It takes a gale to get him started."
    [dropped] = ada.remember("ada", told)
    _, answer = ada.ask("ada", "Will Bruno carve wooden gulls on the porch today?", "No.", ["chess"])
    verdict = ada.explain(answer, "Yes, the forecast promises sixty knots, far beyond his usual threshold.")
    assert (verdict.stage, verdict.cause.id) == ("extraction", dropped)
    assert verdict.confidence < 0.8


def test_quoted_words_that_went_straight_into_a_store_are_one_fact(traffic):
    said = 'Yeah totally! "Brave" by Sara Bareilles means a lot to me. It is about being courageous.'
    traffic.create()
    traffic.write("ada", "song", f"[8 May 2023] Ada: {said}")
    traffic.write("ada", "other", "[9 May 2023] Ada: We adopted a kitten.")
    search, answer = traffic.ask("ada", "Which song motivates Ada?", "I don't know.", ["other"], limit=1)

    assert traffic.blame(answer, "Brave by Sara Bareilles", evidence=f"Ada: {said}") == ("retrieval", search)


def test_one_line_of_the_evidence_does_not_stand_for_another(ada):
    hops = ["When it rains, I bake rye bread.", "When I bake rye bread, I ring my aunt Ingrid."]
    ada.remember("ada", hops[0], first=hops[0])
    ada.remember("ada", hops[1], second=hops[1])
    deleted = ada.delete("first")
    _, answer = ada.ask("ada", "It rains. What do I end up doing?", "Going for a walk.", ["second"])

    assert ada.blame(answer, "Ringing aunt Ingrid", evidence="\n".join(hops)) == ("deletion", deleted)


def test_the_lines_of_one_message_are_one_fact(ada):
    told = "Dear assistant,\nI have moved to Trondheim.\nKind regards"
    ada.remember("ada", told, city="User has moved to Trondheim")
    _, answer = ada.ask("ada", "Where do I live?", "Oslo.", ["city"])

    assert ada.blame(answer, "Trondheim", evidence=told) == ("response", answer)
