"""Choosing where replays go, and the Settings section that keeps those places."""

from dataclasses import replace

import streamlit as st

from storage.model import Api, StudioError
from studio.replay import endpoints
from studio.replay.endpoints import API_NAMES, REPLAY_APIS, Endpoint
from studio.ui.session import library
from studio.ui.text import literal, plain

_HOSTED = {API_NAMES[api]: Endpoint(api) for api in REPLAY_APIS}
_ADD = "Another server…"


def _choice(recorded_api: Api | None) -> tuple[dict[str, Endpoint], str]:
    """The endpoints on offer, and the name of the one in use. Someone who has saved one means to use it."""
    own = endpoints.saved(library().db)
    options = own | {name: endpoint for name, endpoint in _HOSTED.items() if name not in own}
    fitting = [name for name, each in options.items() if each.api in (None, recorded_api) and each.has_key]
    default = next(iter([*fitting, *own]), API_NAMES[Endpoint().on(recorded_api or "openai-chat").api or "openai-chat"])
    name = st.session_state.get("endpoint_name")
    return options, name if name in options else default


def chosen(recorded_api: Api | None = None) -> Endpoint:
    """What `picker` stands at, on any page."""
    options, name = _choice(recorded_api)
    return replace(options[name], model=st.session_state.get("endpoint_models", {}).get(name) or options[name].model)


def add() -> None:
    """A callback that makes `picker` ask for a new endpoint."""
    st.session_state["endpoint_adding"] = True


def picker(key: str, recorded_api: Api | None = None, recorded_model: str | None = None) -> Endpoint:
    state = st.session_state
    options, name = _choice(recorded_api)
    models = state.setdefault("endpoint_models", {})

    def pick() -> None:
        if state[f"{key}_endpoint"] == _ADD:
            add()
        else:
            state["endpoint_name"] = state[f"{key}_endpoint"]

    state[f"{key}_endpoint"], state[f"{key}_model"] = name, models.get(name, "")
    with st.container(horizontal=True, wrap=False):
        st.selectbox("Send to", [*options, _ADD], format_func=plain, key=f"{key}_endpoint", on_change=pick)
        st.text_input(
            "Model",
            key=f"{key}_model",
            placeholder=plain(options[name].model or recorded_model or "as recorded" * (not recorded_api)),
            on_change=lambda: models.update({name: state[f"{key}_model"].strip()}),
        )
    if state.pop("endpoint_adding", False):
        _dialog("", Endpoint())
    return chosen(recorded_api)


@st.dialog("Model endpoint")
def _dialog(old_name: str, old: Endpoint) -> None:
    with st.form("endpoint", border=False):
        url = st.text_input("Base URL", old.base_url or "", placeholder="http://127.0.0.1:8080/v1")
        apis = [None, *REPLAY_APIS]
        api = st.selectbox("API", apis, apis.index(old.api), lambda api: API_NAMES[api] if api else "As recorded")
        model = st.text_input("Model", old.model or "", placeholder="As recorded")
        variable = st.text_input(
            "Environment variable that holds its key",
            old.api_key_env or "",
            placeholder="None: a dummy key is sent",
            help="Only the variable's name is saved. Set it before you start the studio.",
        )
        with st.container(horizontal=True, wrap=False):
            name = st.text_input("Name", old_name, placeholder="From the URL")
            seconds = st.number_input("Time limit of a call, in seconds", 1, 3600, int(old.timeout))
        if not st.form_submit_button("Save endpoint", type="primary"):
            return
    try:
        if not url.strip() and not api:
            raise StudioError("Give the server's base URL, or choose the API of a hosted provider.")
        endpoint = Endpoint(api, url.strip() or None, variable.strip() or None, model.strip() or None, seconds)
        name = name.strip() or endpoint.root.split("/")[2]
        if name != old_name and name in endpoints.saved(library().db):
            raise StudioError(f"There is already an endpoint called {name}. Choose another name.")
        endpoints.save(library().db, name, endpoint)
    except StudioError as error:
        st.error(literal(str(error)))
        return
    if old_name not in ("", name):
        endpoints.save(library().db, old_name, None)
    st.session_state["endpoint_name"] = name
    st.rerun()


def section() -> None:
    db = library().db
    st.caption("Where replays can be sent. Keys stay in environment variables, and each goes only to its own endpoint.")
    own = endpoints.saved(db)
    for number, (name, endpoint) in enumerate([*own.items(), *_HOSTED.items()]):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            address = endpoint.destination if endpoint.api else f"{endpoint.root}, on the recorded API"
            facts = " · ".join(map(literal, filter(None, (address, endpoint.model))))
            st.markdown(f"**{literal(name)}**  \n:gray[{facts}]", width="stretch")
            if not endpoint.key_variable:
                st.badge("No key is sent", color="gray")
            else:
                state = "is set" if endpoint.has_key else "is not set"
                st.markdown(
                    f":{'green' if endpoint.has_key else 'gray'}-badge[`{endpoint.key_variable}` {state}]",
                    width="content",
                )
            if number < len(own):
                if st.button("Change", key=f"change_endpoint{number}"):
                    _dialog(name, endpoint)
                st.button(
                    "Remove", key=f"remove_endpoint_{plain(name)}", on_click=endpoints.save, args=(db, name, None)
                )
    if st.button("Add an endpoint", icon=":material/add:", help="A local server, a gateway, or a second account"):
        _dialog("", Endpoint())
