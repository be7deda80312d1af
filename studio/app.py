"""The launcher: `streamlit run studio/app.py`."""

import sys
from pathlib import Path

# Streamlit puts this folder on the path, where its modules would shadow real packages.
_HERE = Path(__file__).resolve().parent
sys.path[:] = [str(_HERE.parent), *(entry for entry in sys.path if Path(entry).resolve() != _HERE)]

import streamlit as st  # noqa: E402

from studio.memory import collect_rarely  # noqa: E402
from studio.ui.shell import main  # noqa: E402
from studio.web import access, routes  # noqa: E402
from studio.web.startup import lifespan  # noqa: E402

collect_rarely()
app = st.App(main, routes=[*routes.ROUTES, *access.routes()], middleware=access.middleware(), lifespan=lifespan)
