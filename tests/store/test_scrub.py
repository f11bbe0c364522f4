"""A scrub on PostgreSQL says so whenever deleted rows may remain in the tables' files."""

from dataclasses import replace

from memtap.store import Journal

from tests.support.postgres import PASSWORD


def test_a_role_that_may_write_but_not_vacuum_is_told_so(postgres, store):
    Journal.open(store, create=True).close()
    postgres.rows(
        f"GRANT USAGE ON SCHEMA {store.name} TO guarded; GRANT ALL ON ALL TABLES IN SCHEMA {store.name} TO guarded"
    )
    guest = replace(store, url=store.url.replace("memtap@", "guarded@"), password=PASSWORD)

    with Journal.open(guest) as journal:
        assert "owner" in (journal.scrub() or "")
    with Journal.open(store) as journal:
        assert journal.scrub() is None
