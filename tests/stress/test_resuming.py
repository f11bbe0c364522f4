"""Outages, crashes and second runs."""

import signal
from pathlib import Path

import pytest
from memtap.attribution import transport
from memtap.demo.loopback import Response
from memtap.errors import InputError
from memtap.stress import stand_in
from memtap.stress.gate import Gate, Outage
from memtap.stress.ledger import Begun, Ledger, Tokens, Told
from memtap.stress.plan import KEY_VARIABLE, Model
from memtap.stress.run import _undisturbed
from memtap.stress.systems import choose

from tests.support.double import Double

KEY = "sk-not-a-real-key-0123456789"


class Endpoint(Double):
    """The stand-in, at any path that ends as OpenAI's do."""

    instead = None

    def respond(self, request):
        path = "/v1/embeddings" if request.path.endswith("/embeddings") else "/v1/chat/completions"
        found = self.instead and self.instead(request)
        return found or stand_in.server()(type(request)(request.method, path, {}, request.headers, request.body))

    def served(self, ending):
        return [request for request, response in self.calls if request.path.endswith(ending) and response.status == 200]


def test_a_run_goes_on_after_each_kind_of_trouble_and_does_nothing_twice(stress, tmp_path):
    def run(*more, status):
        flags = [f"--system={Path(__file__).with_name('own_systems.py')}:Careless", f"--endpoint={endpoint.url}/v1"]
        flags += ["--model=m", "--task=conditional-easy", "--rows=4", "--yes", *more]
        return stress(tmp_path, *flags, status=status, env={KEY_VARIABLE: KEY})

    with Endpoint() as endpoint:
        # The system swallows this one.
        endpoint.fail(lambda request: len(endpoint.served("embeddings")) == 2, 429, times=4)
        results, said = run("--model=misspelt", status=2)
        assert "embedding endpoint" in said
        assert "rate limit" in said
        assert (results["totals"][0]["wrong"], results["totals"][0]["not_run"]) == (0, 4)

        (tmp_path / "kill").touch()
        assert "Careless crashed" in run(status=2)[1]

        endpoint.instead = lambda _: len(endpoint.served("completions")) in (2, 3) and Response(b"<html>Busy</html>")
        results, said = run("--fail-under=0.5", status=2)
        assert "sent no chat completion" in said
        assert (results["totals"][0]["not_run"], results["threshold"]["missed"]) == (2, [])

        assert "the answering model was m at" in run("--model=other", status=2)[1]
        assert "the task conditional-easy was" in run("--seed=1", status=2)[1]

        results, _ = run("--fail-under=0.5", status=0)
        assert results["complete"]
        assert not results["stand_in"]
        assert run(status=0)[0]["answers"] == results["answers"]
    stored = (tmp_path / "stored.txt").read_text().splitlines()
    assert len(stored) == len(set(stored)) == 4
    assert len(endpoint.served("completions")) == 4 + 2
    assert {request.headers["authorization"] for request, _ in endpoint.calls} == {f"Bearer {KEY}"}
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("response", "message", "too_long"),
    [
        (Response(b'{"error": {"message": "The maximum context length is 2048."}}', 400), "--store-size", True),
        (Response(b'{"error": {"message": "No such model."}}', 400), "No such model", False),
        (Response(KEY.encode(), 401), f"Set {KEY_VARIABLE}", False),
        (Response(b'{"choices": []}'), "sent no chat completion", False),
        (Response(b"", 503), "status 503 .4 attempts", False),
    ],
)
def test_the_gate_says_what_went_wrong(response, message, too_long, monkeypatch):
    monkeypatch.setattr(transport, "pause", lambda _: None)
    with Endpoint() as endpoint:
        endpoint.instead = lambda _: response
        gate = Gate(endpoint.url, {"answering": Model("http://models.test/v1", "m")}, 5, lambda _: None)
        with pytest.raises(Outage, match=message) as raised:
            gate.chat("answering", [{"role": "user", "content": "Hello?"}])
        gate.close()
    assert raised.value.too_long == too_long
    assert "models.test" in str(raised.value)
    assert KEY not in str(raised.value)


def test_a_line_that_a_kill_cut_short_is_dropped_and_damage_is_not(tmp_path):
    with (ledger := Ledger(tmp_path / "memtap.db")).held({}):
        ledger.add(Begun("a", 1))
    path = ledger.folder / "ledger.jsonl"
    whole = path.read_bytes()
    path.write_bytes(whole + b'{"type":"told","sto')
    with (ledger := Ledger(ledger.db)).held({}):
        ledger.add(Told("a/persona/1", Tokens()))
    assert path.read_bytes() == whole + b'{"type":"told","store":"a/persona/1","tokens":{}}\n'
    path.write_bytes(b"junk\n" + whole)
    with pytest.raises(InputError, match="damaged"):
        Ledger(ledger.db)


def test_ctrl_c_lets_a_conversation_be_stored_to_its_end():
    steps = []

    def store():
        with _undisturbed(steps.append):
            signal.raise_signal(signal.SIGINT)
            steps.append("stored")

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            store()
    finally:
        signal.signal(signal.SIGINT, before)
    assert steps[1:] == ["stored"]


def test_an_edit_to_a_users_system_changes_the_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    digests = set()
    for source in ("raise SystemExit(1)", "raise SystemExit(2)"):
        (tmp_path / "mine.py").write_text(source)
        digests |= {choose(spec).digest() for spec in ("mine:Memory", "mine.py:Memory")}
    assert len(digests) == 2
