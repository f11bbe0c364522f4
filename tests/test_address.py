"""What people give as --db, and that no password in it is ever shown."""

from pathlib import Path

import pytest
from memtap.address import Server, locate
from memtap.cli.report import _compared
from memtap.errors import InputError, StoreError
from memtap.store import Journal
from memtap.store.keys import without_secrets

URL = "postgresql://ada@db/agents"


@pytest.mark.parametrize(
    ("given", "url", "password"),
    [
        ("POSTGRESQL+psycopg://ada:s3c@r#t@db/agents", URL, "s3c@r#t"),
        ("postgresql://ada:s3c r%2Ft@db/agents", URL, "s3c r/t"),
        ('"postgresql://ada:s3cret@db/agents"', URL, "s3cret"),
        (" 'postgresql://ada:s3cret@db/agents'\n", URL, "s3cret"),
        ("postgres://ada:s3cret@[::1]:5432,db/agents", "postgres://ada@[::1]:5432,db/agents", "s3cret"),
        (
            "postgresql:///agents?host=/run/postgresql&password=s3c=",
            "postgresql:///agents?host=/run/postgresql",
            "s3c=",
        ),
        ("postgresql://db:5432?password=s3c@ret", "postgresql://db:5432", "s3c@ret"),
    ],
)
def test_a_url_is_parted_from_its_password_and_kept_from_the_agent(given, url, password):
    server = locate(given)

    assert (str(server), server.password) == (url, password)
    assert without_secrets({"MEMTAP_DB": given, "MEMTAP_CONFIG": "m.toml"}) == {"MEMTAP_CONFIG": "m.toml"}


@pytest.mark.parametrize(
    "given",
    [
        "jdbc:postgresql://db/agents?password=s3cret",
        "DATABASE_URL=postgresql://ada:s3cret@db/agents",
        "psql 'postgresql://ada:s3cret@db/agents'",
        "host=db user=ada password=s3cret",
        "Host=db;Username=ada;Password=s3cret",
        '"mysql://ada:s3cret@db/agents"',
        "postgresql://ada:a/s3cret@db/agents",
        "postgresql://ada:12/s3cret?x@db/agents",
        "postgresql://ada:s3cret%00@db/agents",
        "postgresql://db/agents?password=a&s3cret",
        Path("postgresql://ada:s3cret@db/agents"),
    ],
)
def test_what_is_neither_a_url_nor_a_file_is_refused_without_being_quoted(given):
    with pytest.raises(InputError) as refusal:
        locate(given)

    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("name", ["postgres.db", "postgres/memtap.db", "host=a/memtap.db", "'quoted'"])
def test_a_file_may_have_an_odd_name(name):
    assert locate(name) == Path(name)


@pytest.mark.parametrize("name", ["shop_graph", "shop_graph_next", "shop_replies", "shop_rulings"])
def test_a_recording_cannot_take_a_schema_that_another_would_drop_or_use(name):
    with pytest.raises(InputError, match="must not end in"):
        locate(f"{URL}?schema={name}")


@pytest.mark.parametrize(
    ("given", "db", "cases"),
    [
        ("other.db=own.csv", Path("other.db"), "own.csv"),
        (f"{URL}=own.csv", Server(URL), "own.csv"),
        (f"{URL}?schema=b=own.csv", Server(URL, "b"), "own.csv"),
        ("postgresql+psycopg://ada@db/agents?schema=b", Server(URL, "b"), None),
        ("postgresql://ada:s3c=ret@db/agents", Server(URL), None),
        ("'postgresql://ada:s3c=ret@db/agents'", Server(URL), None),
        (f"{URL}?password=s3c=ret", Server(URL), None),
        (f"{URL}?password=s3c=ret&schema=b=own.csv", Server(URL, "b"), "own.csv"),
    ],
)
def test_compare_parts_a_url_from_its_cases(given, db, cases):
    assert _compared(given, None) == (db, cases)


@pytest.mark.parametrize("option", ["sslmode=verify_full", "port=99999", "user=%ff"])
def test_a_mistyped_url_does_not_pass_for_an_outage(postgres, option):
    with pytest.raises(StoreError, match="PostgreSQL cannot use"):
        Journal.open(f"{postgres.url}?{option}")
