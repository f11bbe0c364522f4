"""What is a value, what is not, and which spellings are one value."""

import base64
import json
import re

import pytest
from memtap.cli.redaction import read_detectors
from memtap.errors import InputError
from memtap.interceptors import read
from memtap.model import SECOND
from memtap.recorder.policy import Redaction
from memtap.recorder.redaction.patterns import TooSlowError
from memtap.recorder.redaction.pseudonyms import Key
from memtap.recorder.redaction.redactor import Redactor
from memtap.text import PSEUDONYM, terms, words
from msgspec.structs import replace

from tests.interceptors.wire import completion, exchange, turns
from tests.recorder.test_streams import EVENTS

KEY = "a key for the tests only"


def redactor(detectors="all", key=KEY, **patterns):
    return Redactor(Redaction(read_detectors(detectors), patterns), Key(key))


def stored(body, by=None):
    """Twice, since nothing may change the second time."""
    by = by or redactor()
    once = by.exchange(exchange("POST /x", body))
    assert by.exchange(once) == once
    return json.loads(once.request_body)


def said(text, by=None):
    return stored({"content": text}, by)["content"]


def kinds(value):
    return json.loads(PSEUDONYM.sub(r"<\1>", json.dumps(value)))


@pytest.mark.parametrize(
    ("kind", "sentence", "value"),
    [
        ("Email", "Write to %s.", "zoë.o'neil+shop@mail.example.co.uk"),
        ("Email", "我的邮箱是%s谢谢", "li@example.cn"),
        ("Email", "See https://example.com/?to=%s&x=1", "ana%40example.com"),
        ("Phone", "Try %s 3 times", "415-555-2671"),
        ("Phone", "It is %s.", "(415) 555-2671"),
        ("Phone", "It is (%s).", "+44 20 7946 0958"),
        ("Phone", "It is %s, thanks", "07911 123456"),
        ("Phone", "C'est le %s.", "06 12 34 56 78"),
        ("Phone", "Es el %s.", "612 34 56 78"),
        ("Phone", "电话%s。", "+86 138 0013 8000"),
        ("Phone", "电话%s。", "13800138000"),
        ("Phone", "It is %s.", "(11) 91234-5678"),
        ("Secret", "Your password, %s, is saved", "hunter2"),
        ("Secret", "my pw is %s so save it", "correcthorsebattery"),
        ("Phone", "%s x12", "4155552671"),
        ("Phone", "My phone number is %s.", "555-0142"),
        ("Phone", "Call me at %s", "9876 5432"),
        ("Card", "Use %s 12/28", "4111 1111 1111 1111"),
        ("Card", "Use %s.", "3782-822463-10005"),
        ("Card", "Use %s.", "５５５５５５５５５５５５４４４４"),
        ("Card", "My card number is %s.", "4111 1111 1111 1112"),
        ("Bank", "Pay %s from now on", "DE89 3704 0044 0532 0130 00"),
        ("Bank", "Pay %s.", "gb82west12345698765432"),
        ("Bank", "My account number is %s.", "31926819"),
        ("Bank", "Account no. %s", "31926819"),
        ("Bank", "sort code %s", "60-16-13"),
        ("Bank", "Routing: %s", "021000021"),
        ("Id", "It is %s.", "536-90-4399"),
        ("Id", "My SSN is %s.", "123456789"),
        ("Id", "It is %s.", "AB 12 34 56 C"),
        ("Id", "NHS number %s", "943 476 5919"),
        ("Id", "Passport %s expires soon", "X1234567"),
        *[
            ("Id", "It is %s.", value)
            for value in (
                *("390.533.447-05", "54362315K", "X2482300W", "2 95 10 99 126 111 93", "RCCMNL83S18D969H"),
                *("756.9217.0769.85", "880320-0016", "131052-308T", "2341 2341 2346", "360426199101010071"),
                *("971013-9019902", "BOXW310820HNERXN09", "12.531.909-2", "6433435F", "ACUPA7085R"),
            )
        ],
        ("Secret", "My password is %s.", "hunter2"),
        ("Secret", "The password for the wifi is %s, ok?", "swordfish"),
        ("Secret", "I changed my password to '%s' today", "open sesame"),
        ("Secret", "DB_PASSWORD=%s", "p4$$w0rd!x"),
        ("Secret", "PIN %s", "4821"),
        ("Secret", "with CVV: %s.", "737"),
        ("Secret", "My seed phrase is %s.", "apple brave candle dune eagle fable"),
        ("Secret", "Key:\n%s\nThanks", "-----BEGIN EC PRIVATE KEY-----\nMHcCAQEE\nAwEH\n-----END EC PRIVATE KEY-----"),
        ("Bank", "%s is my new account number", "31926819"),
        ("Bank", "KeyError in {'account_number': '%s'}", "31926819"),
        ("Bank", "我的银行账号是%s", "31926819123"),
        ("Bank", "Pay %s.", "DE89\u202f3704\u202f0044\u202f0532\u202f0130\u202f00"),
        ("Id", "It is %s.", "536\u201190\u20114399"),
        ("Id", "My driver’s license is %s", "D1234567"),
        ("Phone", "%s", "０９０－１２３４－５６７８"),
        ("Phone", "https://wa.me/%s", "447911123456"),
        ("Card", "%s", "4111\t1111\t1111\t1111"),
        ("Email", "_%s_", "o’neil\\_lee@example.com"),
        ("Secret", "**Password:** `%s`", "Tr0ub4dor&3"),
        ("Secret", "| Password | %s |", "Tr0ub4dor"),
        ("Secret", "Password:\n%s\nThanks", "Tr0ub4dor"),
        ("Secret", "<wifiPassword>%s</wifiPassword>", "Tr0ub4dor"),
        ("Secret", "%s is my password.", "don4get!"),
        ("Secret", "The password has been changed to %s.", "don't4get"),
        ("Secret", "assistant: What is your PIN?\nuser: %s\n", "4821"),
        ("Secret", "我的密码是%s，请记住", "Tr0ub4dor"),
        ("Secret", "https://example.com/back?token=%s&a=1", "f3Kq9ZpL2mXv81"),
        ("Data", "data:text/plain;base64,%s", "YW5hQGV4YW1wbGUuY29t"),
        ("Data", "File: %s", base64.encodebytes(bytes(range(256))).decode().strip()),
        ("Data", "Row: %s!", str([0.25] * 32)),
    ],
)
def test_a_value_becomes_one_word(kind, sentence, value):
    assert kinds(said(sentence % value)) == sentence % f"<{kind}>"


@pytest.mark.parametrize(
    "text",
    [
        "On 2026-03-01 at 12:30:45, or 01.03.2026, or 2026-03-01T12:00:00.123456+00:00, from 2019-2024",
        "at 1772366400, 1772366400123 or 1772366400123456",
        "score 0.4155552671 and 4111111111111111.5",
        "id 41111111-1111-1111-8111-415555267100 and chatcmpl-4155552671ab and 4111111111111111aabbccddeeff0011",
        "from 192.168.100.200, version 10.15.7, ISBN 978-0-306-40615-7",
        "My savings account has $1500000, or 2500000 dollars, or 1,250,000",
        "I forgot my password. The password is wrong, and a password reset is the secret to success.",
        "The secret is patience. Pin it to the top 100. The password is required.",
        "My phone broke. It cost 1234567 yen",
        "1 2 3 4 5 6 7 8 9 10 11 12 and 100 200 300",
        "Your password is case-sensitive. Set api_key=api_key, and password = get_password()",
        "My passport expires 03/04/29, so call me at 10.30 - 11.30",
        "The cell count was 4500000. We sold tin cans, 250000 of them. See logo@2x.png",
        "npm i left-pad@1.3.0 for @ana",
        "/usr/local/lib/python3/site-packages/some_package/another_module/deeper/file_name",
    ],
)
def test_what_only_looks_like_a_value_stays(text):
    assert said(text) == text


@pytest.mark.parametrize(
    "spellings",
    [
        ["Ana@Example.com", "ana@example.COM"],
        ["+1 415 555 2671", "(415) 555-2671", "415.555.2671", "1-415-555-2671", "4155552671", "14155552671"],
        ["+86 138 0013 8000", "138 0013 8000", "13800138000"],
        ["+44 (0)20 7946 0958", "020 7946 0958", "0044 20 7946 0958", "+442079460958"],
        ["4111 1111 1111 1111", "4111-1111-1111-1111", "4111111111111111"],
        ["DE89 3704 0044 0532 0130 00", "de89370400440532013000"],
    ],
)
def test_every_spelling_has_one_pseudonym_under_one_key(spellings):
    [pseudonym] = {said(spelling) for spelling in spellings}
    assert words(pseudonym) == terms(pseudonym) == [pseudonym.lower()]
    assert said(spellings[0], redactor(key="another key altogether")) != pseudonym


def test_only_the_chosen_detectors_run():
    assert kinds(said("ana@example.com, 415-555-2671", redactor("phone"))) == "ana@example.com, <Phone>"


def test_a_value_that_a_cue_gave_away_is_known_without_it_earlier_in_the_call_and_in_later_calls():
    one = redactor()
    first = stored(turns(("user", "31926819 and Tr0ub4dor"), ("user", "Account: 31926819. Password: Tr0ub4dor")), one)
    assert kinds(first[0]["content"]) == "<Bank> and <Secret>"
    assert said("3192 6819 and Tr0ub4dor", one) == first[0]["content"]


def test_a_password_that_is_a_plain_word_spoils_no_other_call():
    one = redactor()
    assert kinds(said("My password is summer. Yes, summer", one)) == "My password is <Secret>. Yes, <Secret>"
    assert said("I like summer", one) == "I like summer"


@pytest.mark.parametrize(
    ("question", "answer", "left"),
    [
        ("Thanks. What is your account number?", "It's 31926819", "It's <Bank>"),
        ("Please enter your PIN.", "4821", "<Secret>"),
        ("And what is your password?", "swordfish", "<Secret>"),
        ("How many did you sell?", "31926819", "31926819"),
    ],
)
def test_the_question_before_is_a_cue(question, answer, left):
    assert kinds(stored(turns(("assistant", question), ("user", answer))))[1] == {"role": "user", "content": left}


def embedded(text, by, minutes=0):
    call = replace(exchange("POST /v1/embeddings", {"input": [text]}), ended_at=minutes * 60 * SECOND)
    return json.loads(by.exchange(call).request_body)["input"][0]


@pytest.mark.parametrize(
    ("question", "answer", "left"),
    [
        ("What is your account number?", "It's 31926819", "It's <Bank>"),
        ("What is your password?", "Tr0ub4dor", "<Secret>"),
        ("What is your password?", "Hello", "Hello"),
        ("How many did you sell?", "31926819", "31926819"),
    ],
)
def test_a_models_question_is_a_cue_in_the_calls_that_follow_for_a_while(question, answer, left):
    one = redactor()
    one.exchange(exchange("POST /v1/chat/completions", turns(("user", "Hi")), completion(question)))
    assert kinds(embedded(answer, one, minutes=5)) == left
    assert embedded("55779911", one, minutes=40) == "55779911"


def test_a_users_question_is_no_cue_for_other_calls():
    one = redactor()
    one.exchange(exchange("POST /v1/chat/completions", turns(("user", "What is my account number?")), completion("No")))
    assert embedded("31926819", one) == "31926819"


def test_a_pin_is_known_for_a_while():
    one = redactor()
    embedded("My PIN is 4821", one)
    assert kinds(embedded("Opens the door with 4821", one, minutes=1)) == "Opens the door with <Secret>"
    assert embedded("Walked 4821 steps", one, minutes=40) == "Walked 4821 steps"


def test_a_value_whose_pseudonym_the_recording_holds_needs_no_cue():
    patterns = {"member": r"member (?P<value>\w+)"}
    held = said("Account 31926819, password Tr0ub4dor, member Z77810. My PIN is 4821.", redactor(**patterns))
    later = Redactor(Redaction(read_detectors("all"), patterns), Key(KEY), set(re.findall(r"Pii\w+", held)))
    left = said("Uses 3192 6819, **Tr0ub4dor** and Z77810, not 55779911, for 4821 steps", later)
    assert kinds(left) == "Uses <Bank>, **<Secret>** and <Member>, not 55779911, for 4821 steps"
    assert re.findall(r"Pii\w+", left) == re.findall(r"Pii\w+", held)[:3]


def test_the_cells_of_a_table_make_no_numbers_and_hide_none():
    row = " ".join(["612 345 678"] * 50)
    table = f"{row} %s {row} %s {row} %s 7"
    left = kinds(said(table % ("4111 1111 1111 1111", "+44 20 7946 0958", "415-555-2671")))
    assert left == table % ("<Card>", "<Phone>", "<Phone>")
    rows = "\n7 612 345 678 9" * 100 + "\n%s\n"
    assert kinds(said(rows % "415 555 2671")) == rows % "<Phone>"


def test_a_user_who_goes_by_a_mobile_number_has_one_pseudonym_everywhere():
    one, number = redactor(), "447911123456"
    body = {"user_id": number, "filter": {"user_id": int(number)}, "content": "+44 7911 123456"}
    call = one.exchange(exchange(f"POST /users/{number}", body, request_headers={"x-memtap-user": number}))
    [pseudonym] = {call.target.removeprefix("/users/"), call.request_headers["x-memtap-user"]}
    assert json.loads(call.request_body) == {
        "user_id": pseudonym,
        "filter": {"user_id": pseudonym},
        "content": pseudonym,
    }


def test_a_fields_name_is_a_cue_also_in_a_tool_calls_arguments_and_in_a_filter():
    arguments = json.dumps({"accountNumber": 31926819, "ssn": "123456789", "amount": 31926819})
    body = {"arguments": arguments, "where": {"phone": {"$eq": "5550142"}}, "ana@example.com": 1}
    assert kinds(stored(body)) == {
        "arguments": json.dumps({"accountNumber": "<Bank>", "ssn": "<Id>", "amount": 31926819}),
        "where": {"phone": {"$eq": "<Phone>"}},
        "<Email>": 1,
    }


def test_ids_and_json_numbers_stay_unless_an_id_is_plainly_personal():
    body = {"id": "4111111111111111", "ids": ["4155552671"], "seed": 4111111111111111, "created": 4155552671}
    assert stored(body) == body
    assert kinds(stored({"user_id": "+14155552671"})) == {"user_id": "<Phone>"}


def test_copies_from_which_a_text_could_be_guessed_go():
    payload = {"data": "Likes tea", "hash": "9e107d9d372bb6826bd81d3542a419d6", "text_lemmatized": "like tea"}
    assert kinds(stored(payload)) == {"data": "Likes tea", "hash": "<Hash>", "text_lemmatized": "<Data>"}


def test_token_ids_and_log_probabilities_go_and_the_calls_still_read():
    reply = completion("Hi")
    reply["choices"][0]["logprobs"] = {"content": [{"token": "ana", "bytes": [97], "top_logprobs": []}]}
    chat = redactor().exchange(exchange("POST /v1/chat/completions", {"messages": turns(("user", "Hi"))}, reply))
    assert json.loads(chat.response_body)["choices"][0]["logprobs"] is None
    assert read(chat).operations[0].detail.reply.text == "Hi"

    [[first], [second]] = stored({"input": [[9906, 1917], [9906, 11]]})["input"]
    assert first != second
    assert stored({"context": [9906, 1917]}) == {"context": [first]}


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("multipart/form-data; boundary=x", b"--x\r\n\r\nana"),
        ("audio/mpeg", b"ID3"),
        ("", b"\xff\xd8"),
        ("", b"a\0n\0"),
    ],
)
def test_a_body_that_cannot_be_searched_is_not_kept(content_type, body):
    left = redactor().exchange(exchange("POST /x", body, b"ok", request_headers={"content-type": content_type}))
    assert (left.request_body, left.response_body, left.flaws) == (b"", b"ok", ("request_unreadable",))


def test_own_patterns_leave_pseudonyms_uuids_and_times_whole():
    own = redactor("email", case_no=r"\d{4}", patient=r"(?i)patient (?P<value>\w+)")
    kept = "0f8fad5b-1234-469f-a165-70867728950e 2026-03-01T12:00:00Z"
    assert kinds(said(f"Patient Okafor7, 1234. {kept}", own)) == f"Patient <Patient>, <Caseno>. {kept}"


def test_a_pattern_that_would_hang_gives_up(monkeypatch):
    monkeypatch.setattr("memtap.recorder.redaction.patterns._TIMEOUT_SECONDS", 0.02)
    with pytest.raises(TooSlowError, match="pattern slow"):
        said("a" * 60 + "!", redactor(slow=r"(a|aa)+$"))


def test_names_through_presidio():
    try:
        named = redactor("names")
    except InputError as error:
        pytest.skip(str(error))
    whole = said("Yesterday I met Priya Raman in the park.", named)
    assert kinds(whole) == "Yesterday I met <Name> <Name> in the park."
    assert said("Priya", named) == whole.split()[3]
    assert stored({"user_id": "Priya", "role": "user"}, named) == {"user_id": "Priya", "role": "user"}


@pytest.mark.parametrize("api", EVENTS)
def test_values_are_found_across_the_pieces_of_each_apis_stream(api):
    def stream(pieces):
        return "".join(f"data: {json.dumps(EVENTS[api](piece))}\n\n" for piece in pieces).encode()

    pieces = ["**Pass", "word:** Tr0", "ub4", "dor, 536\u2011", "90\u20114399."]
    left = redactor().exchange(exchange("POST /x", {}, stream(pieces))).response_body.decode()
    assert PSEUDONYM.sub(r"<\1>", left).encode() == stream(["**Pass", "word:** <Secret>", "", ", <Id>", "."])
