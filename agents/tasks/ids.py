"""Giving each of a file's problems an id of its own."""

import sqlite3
from collections.abc import Sequence

from ..debate.chat import Message
from ..digest import digest

_IN_MEMORY = 25_000


def question_id(question: str, options: tuple[str, ...], history: Sequence[Message] = ()) -> str:
    """The id of a problem that has none. Unlike a row's number, it survives rows being added above it."""
    said = [(message["role"], message["content"]) for message in history]
    return f"{digest(question, options, *said):016x}"


class Ids:
    """Counts the uses of each id. Beyond the first few, the counts are on disk, so memory stays flat."""

    def __init__(self) -> None:
        self._first: dict[int, int] = {}
        self._later: sqlite3.Connection | None = None

    def __bool__(self) -> bool:
        return bool(self._first)

    def __del__(self) -> None:
        if self._later:
            self._later.close()

    def new(
        self, given: str | None, question: str, options: tuple[str, ...], history: Sequence[Message] = ()
    ) -> str:
        """The id that was given, or else the question's, numbered if the question has come before."""
        id = given or question_id(question, options, history)
        if (uses := self._count(hash(id))) == 1:
            return id
        if given:
            raise ValueError(f"the id {given!r:.60} was used by an earlier row.")
        self._count(hash(id := f"{id}-{uses}"))
        return id

    def _count(self, key: int) -> int:
        if key in self._first or len(self._first) < _IN_MEMORY:
            self._first[key] = uses = self._first.get(key, 0) + 1
            return uses
        if not self._later:
            # With no name, SQLite makes a private temporary file, and deletes it itself.
            self._later = sqlite3.connect("", check_same_thread=False)
            self._later.executescript(
                "PRAGMA journal_mode = OFF; CREATE TABLE ids (key INTEGER PRIMARY KEY, uses)"
            )
        if self._later.execute("INSERT OR IGNORE INTO ids VALUES (?, 1)", (key,)).rowcount:
            return 1
        self._later.execute("UPDATE ids SET uses = uses + 1 WHERE key = ?", (key,))
        return self._later.execute("SELECT uses FROM ids WHERE key = ?", (key,)).fetchone()[0]
