"""Makes and revokes the links of a shared studio."""

from urllib.parse import urlsplit

import streamlit as st

from storage import review as store
from storage import review_links
from storage.review import Review
from studio.loopback.guard import LOOPBACK_HOSTS
from studio.ui import parts
from studio.ui.session import library, project
from studio.ui.text import literal
from studio.web import access


def section() -> None:
    if url := access.shared_url():
        st.write(f"Shared at {literal(url)}. Nothing is served without a link, not even on this machine.")
        st.caption(
            "A reviewer's link opens only that session's transcripts, to read and label. "
            "The host's link gives full control, and is replaced whenever the studio starts."
        )
        if url.startswith("http:") and urlsplit(url).hostname not in LOOPBACK_HOSTS:
            st.warning("There is no TLS, so others on the network can read links and transcripts. See docs/sharing.md.")
    else:
        st.write("Only you can reach the studio. To give each reviewer a personal link, start it like this:")
        st.code("studio serve --share", None)
    linked = review_links.holders(library().db)
    for row in store.sessions(library().db, project()):
        review = store.load(library().db, row.id)
        if url or linked & review.reviewers.keys():
            st.subheader(literal(row.name), anchor=False)
            reviewer_links(review)


def _invite(reviewer: str) -> None:
    st.session_state[f"link_{reviewer}"] = review_links.invite(library().db, reviewer)


def reviewer_links(review: Review) -> None:
    db = library().db
    linked = review_links.holders(db)
    for id, person in review.reviewers.items():
        name, shown, buttons = st.columns([2, 6, 3], vertical_alignment="center")
        name.markdown(literal(person.name))
        link = st.session_state.get(f"link_{id}", "")
        if review_links.holders(db, [link.rpartition("/")[2]]):
            shown.code(link, None)
        else:
            shown.caption("Has a link; it is shown only when it is made." if id in linked else "Has no link.")
        with buttons.container(horizontal=True):
            ending = f"The link that {literal(person.name)} has stops working at once. Their labels stay."
            unshared = not access.shared_url()
            if id not in linked:
                st.button("Make a link", f"invite_{id}", on_click=_invite, args=[id], disabled=unshared)
            elif parts.confirmed("Replace link", ending, "Replace it", f"replace_{id}", disabled=unshared):
                _invite(id)
                st.rerun()
            if parts.confirmed("Revoke", ending, "Revoke it", f"revoke_{id}", disabled=id not in linked):
                review_links.revoke(db, id)
                st.rerun()
