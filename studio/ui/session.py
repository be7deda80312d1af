"""What every page needs: the library, and the project that the user is looking at."""

import streamlit as st

from storage.listing import DEFAULT_PROJECT
from studio.web.startup import library

__all__ = ["library", "project", "use_project"]


def project() -> str:
    return str(st.session_state.get("current_project", DEFAULT_PROJECT))


def use_project(name: str) -> None:
    st.session_state["current_project"] = name
