"""The errors a user can act on. Each message says what happened, to what, and what to do next."""


class MemtapError(Exception):
    """Shown as one message, with no traceback and exit status 2."""


class InputError(MemtapError):
    """A flag, a setting or a file that the user supplied cannot be used."""


class StoreError(MemtapError):
    """The database is missing, foreign, newer than this memtap, damaged or locked."""


class StoreBusyError(StoreError):
    """Another process holds the write lock. Trying again may work."""


class StoreDownError(StoreError):
    """PostgreSQL cannot be reached. Trying again may work."""


class KeyMismatchError(StoreError):
    """The encryption key is wrong, is missing, or is set for a recording that is not encrypted."""


class NotFoundError(MemtapError):
    """Nothing in the recording goes by that name."""


class ServeError(MemtapError):
    """A listener or a child process could not start."""


class ForbiddenError(MemtapError):
    """The token does not allow this. The message must not tell whether the thing asked for exists."""
