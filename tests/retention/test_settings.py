"""`prune`, and the settings that it shares with `serve`."""

import pytest
from memtap.cli.policy import MODES, describe, policy_of
from memtap.cli.settings import load_settings
from memtap.errors import InputError
from memtap.recorder.policy import Policy

from tests.retention.support import HOUR, MINUTE, UNSURE, tell


def policy(**variables):
    return policy_of(load_settings(environ={f"MEMTAP_{name.upper()}": value for name, value in variables.items()}))


def test_by_default_everything_is_kept():
    assert policy() == Policy()
    assert not policy().retention.removes


def test_a_setting_wins_over_its_mode():
    assert policy(mode="Production") == MODES["production"]
    mixed = policy(mode="staging", max_age="none", sample="25%", keep="flagged, origins", kinds="write,retrieve")
    assert (mixed.retention.max_age, mixed.retention.sample) == (0, 0.25)
    assert (mixed.retention.keep, mixed.kinds) == (("origins", "flagged"), ("write", "retrieve"))
    assert mixed.check_every == MODES["staging"].check_every


def test_the_banner_says_what_is_not_kept():
    assert describe(policy()) == []
    assert describe(policy(mode="production", max_size="2GB", sample="0.05", redact="email", kinds="write")) == [
        "Redacting email.",
        "Recording only write.",
        "Keeping 5% of users.",
        "Removing calls older than 30m or beyond 2000 MB. What stays: live memories, flagged, findings.",
    ]


def test_a_config_file_may_use_tomls_own_types(tmp_path):
    (file := tmp_path / "memtap.toml").write_text('sample = 0.5\nmax-size = 2_000_000\nkeep = []\nmax_age = "2 days"')
    read = policy_of(load_settings(config=str(file), environ={})).retention
    assert (read.sample, read.max_size, read.keep, read.max_age) == (0.5, 2_000_000, (), 48 * HOUR)


@pytest.mark.parametrize(
    ("name", "written", "read"),
    [
        ("max_age", "90m", 90 * MINUTE),
        ("max_age", "1.5 Hours", 90 * MINUTE),
        ("max_size", "500MB", 500_000_000),
        ("max_size", "2Gi", 2 << 30),
        ("sample", "1%", 0.01),
    ],
)
def test_quantities(name, written, read):
    assert getattr(policy(**{name: written}).retention, name) == read


@pytest.mark.parametrize(
    ("name", "written", "problem"),
    [
        ("max_age", "30", "with its unit"),
        ("max_age", "-1d", "not an age"),
        ("max_age", "0d", "not an age"),
        ("max_age", "6M", "minutes or months"),
        ("max_size", "500", "less than an empty recording"),
        ("sample", "10", "not a share"),
        ("sample", "0", "not a share"),
        ("kinds", "writes", "Give one of generate"),
        ("keep", "none,flagged", "cannot be given with others"),
        ("mode", "prod", "development, staging, production"),
    ],
)
def test_a_doubtful_value_is_refused(name, written, problem):
    with pytest.raises(InputError, match=f"MEMTAP_{name.upper()}: .*{problem}"):
        policy(**{name: written})


def test_prune_counts_first_and_then_removes(world):
    ada = world.user("ada")
    tell(ada, "I live in Trondheim.", "User lives in Trondheim")
    world.user("bob").answer("Is it raining?", "No.")
    world.flag(answer := ada.answer("Where do I live?", UNSURE)[1])
    calls = world.journal.count()

    assert "No limit is set" in world.run("prune").stderr
    foreseen = world.report("prune", "--max-age", "1h", "--dry-run")
    assert (foreseen["removed"], world.journal.count()) == (3, calls)
    done = world.report("prune", MEMTAP_MAX_AGE="1h")
    assert (done["removed"], done["left"]) == (3, calls - 3) == (foreseen["removed"], foreseen["left"])
    assert [(held["operation"], held["reason"]) for held in done["held"]] == [(answer, "flagged")]
    assert world.report("status")["removed"] == 3
    assert world.run("prune", "--max-age", "1h").stdout.startswith("Removed nothing")
