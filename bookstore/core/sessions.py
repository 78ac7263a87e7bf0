"""Django's database sessions, read with a prepared statement."""

from datetime import datetime

from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.utils import timezone

from bookstore.core.prepared import PreparedQuery


@PreparedQuery
def _fetch_session(session_key: str, now: datetime | None) -> QuerySet[Session]:
    sessions = Session.objects.filter(session_key=session_key)
    return sessions if now is None else sessions.filter(expire_date__gt=now)


class SessionStore(db.SessionStore):
    """The class's name salts the signature of stored sessions, so it must stay."""

    def exists(self, session_key: str) -> bool:
        return bool(_fetch_session(session_key, None))

    def _get_session_from_db(self) -> Session | None:
        if sessions := _fetch_session(self.session_key or "", timezone.now()):
            return sessions[0]
        self._session_key = None
        return None
