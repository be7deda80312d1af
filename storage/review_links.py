"""The links that admit people to a shared studio. Only a hash of each is kept."""

import secrets
from collections.abc import Iterable

from sqlmodel import col, delete, select, update

from storage import settings
from storage.model import StudioError, digest
from storage.sqlite.database import Database
from storage.tables.review import LinkRow, ReviewerRow

HOST = "host"
URL_SETTING = "share_url"  # where the studio was last shared


def _reviewer(holder: str) -> str | None:
    return None if holder == HOST else holder


def invite(db: Database, holder: str) -> str:
    """A link for `HOST` or for a reviewer's id. The holder's earlier one stops working."""
    if not (url := settings.get(db, URL_SETTING)):
        raise StudioError("The studio has not been shared yet. Start it with `studio serve --share`.")
    token = secrets.token_urlsafe(24)
    with db.write() as session:
        session.exec(delete(LinkRow).filter_by(reviewer=_reviewer(holder)))
        session.add(LinkRow(token_hash=digest(token), reviewer=_reviewer(holder)))
        session.exec(update(ReviewerRow).filter_by(id=holder).values(invited=True))
    return f"{url}/join/{token}"


def revoke(db: Database, holder: str) -> None:
    with db.write() as session:
        session.exec(delete(LinkRow).filter_by(reviewer=_reviewer(holder)))
        session.exec(update(ReviewerRow).filter_by(id=holder).values(invited=True))


def holders(db: Database, tokens: Iterable[str] | None = None) -> set[str]:
    """Whom these tokens admit or, with none given, everyone who has a link."""
    query = select(LinkRow.reviewer)
    if tokens is not None:
        query = query.where(col(LinkRow.token_hash).in_([digest(token) for token in tokens]))
    with db.read() as session:
        return {reviewer or HOST for reviewer in session.exec(query)}
