from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from memtap.cli.settings import Settings, load_settings, with_settings
from memtap.errors import InputError

CONFIG = 'db = "café.db"\nui_port = 9000\n\n[routes]\nllm = "http://127.0.0.1:11434@9001"\n'


@pytest.fixture
def load(tmp_path):
    def load(content, **environ):
        path = tmp_path / "memtap.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(config=str(path), environ=environ)

    return load


def test_a_flag_beats_a_variable_which_beats_the_file(load):
    settings = load("port = 1\nui_port = 1\ngrace = 1", MEMTAP_PORT="2", MEMTAP_UI_PORT="2").override(port=0, host=None)
    assert (settings.port, settings.ui_port, settings.grace, settings.host) == (0, 2, 1, "127.0.0.1")


def test_routes_add_up_and_a_later_one_takes_over_its_name(load):
    settings = load(CONFIG, MEMTAP_ROUTES="a=http://a.test, llm=http://b.test").override(routes=("mem0=http://c.test",))
    assert {route.name: route.upstream for route in settings.routes} == {
        "a": "http://a.test",
        "llm": "http://b.test",
        "mem0": "http://c.test",
        "openai": "https://api.openai.com",
        "anthropic": "https://api.anthropic.com",
    }


@pytest.mark.parametrize(
    "saved",
    [
        *(CONFIG.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        *(CONFIG.replace("\n", end) for end in ("\r\n", "\r")),
        *(CONFIG.replace("ui_port", key) for key in ("ui-port", "UI_PORT", "uiPort")),
        CONFIG.replace("9000", '"9000"').replace("[routes]", "[Routes]"),
        'db = "café.db"\nui_port = 9000\nroute = ["llm=http://127.0.0.1:11434@9001"]',
    ],
    ids=range(12),
)
def test_a_file_is_read_however_it_was_saved(load, tmp_path, saved):
    settings = load(saved)
    assert (settings.db, settings.ui_port) == (tmp_path / "café.db", 9000)
    assert (settings.routes[0].name, settings.routes[0].port) == ("llm", 9001)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("prot = 1", "no setting 'prot'. Did you mean 'port'?"),
        ("port = 70000", "key 'port': 70000 is not a port"),
        ("port = true", "True is not a port"),
        ("host = 5", "key 'host': This needs some text"),
        ("grace = -1", "not a number of seconds"),
        ("ui_port = 1\nui-port = 2", "are the same setting"),
        ("host = localhost", "not valid TOML.*line 1"),
        ('[routes]\nllm = "host"', "route 'llm' cannot be used"),
        ("[routes]\nport = 1", "route 'port' needs a URL"),
        ('routes = ["a=http://x", "a=http://y"]', "given twice"),
        ("db = 'é'".encode("latin-1"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_file(load, content, complaint):
    with pytest.raises(InputError, match=f"memtap.toml.*{complaint}"):
        load(content)


def test_a_missing_file_and_a_bad_variable_are_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.toml: No such file"):
        load_settings(environ={"MEMTAP_CONFIG": str(tmp_path / "gone.toml")})
    with pytest.raises(InputError, match="MEMTAP_PORT: 'abc' is not a port"):
        load_settings(environ={"MEMTAP_PORT": "abc"})


def test_empty_variables_and_those_that_kubernetes_injects_are_ignored():
    assert load_settings(environ={"MEMTAP_DB": "", "MEMTAP_PORT": "tcp://10.0.0.7:8877"}) == Settings()


@pytest.mark.parametrize(
    "name", ["ENCRYPTION_KEY", "ENCRYPTION_KEY_FILE", "REDACT", "REDACT_PATTERNS", "TOKEN", "TOKEN_FILE", "TLS_CERT"]
)
def test_a_safeguard_is_not_turned_off_by_an_empty_variable(name):
    with pytest.raises(InputError, match=f"MEMTAP_{name} is set, but empty"):
        load_settings(environ={f"MEMTAP_{name}": " \n"})


def test_an_empty_variable_does_no_harm_where_the_safeguard_is_given_another_way(tmp_path):
    (config := tmp_path / "memtap.toml").write_text('redact = "email"\nencryption_key_file = "key"')
    environ = {"MEMTAP_REDACT": "", "MEMTAP_ENCRYPTION_KEY": "", "MEMTAP_TOKEN": "", "MEMTAP_TOKEN_FILE": "token"}
    assert load_settings(config=str(config), environ=environ).redact == ("email",)


@pytest.mark.parametrize("key", ["redact", "redact_patterns"])
def test_nor_is_redaction_turned_off_by_an_empty_flag(key):
    with pytest.raises(InputError, match=r"--redact.*needs some text"):
        Settings().override(**{key: ("",)})


def test_a_command_gets_its_settings_beside_its_own_arguments():
    got = []

    @click.command()
    @with_settings
    @click.argument("word")
    def command(settings, word):
        got.append((settings.db, word))

    for flags in ([], ["--db", "flag.db"]):
        CliRunner().invoke(command, ["hi", *flags], env={"MEMTAP_DB": "variable.db"}, catch_exceptions=False)
    assert got == [(Path("variable.db"), "hi"), (Path("flag.db"), "hi")]
