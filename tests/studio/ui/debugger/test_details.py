from streamlit.testing.v1 import AppTest

from storage.model import Supplied, ToolSpec
from tests.logs import TOOLS, conversation


def script(transcript_id):
    from studio.ui.debugger.details import details
    from studio.ui.session import library

    details(library().open(transcript_id))


def test_what_the_log_overrides_is_not_called_supplied(load):
    supplied = Supplied((ToolSpec("refund"),), "Be kind.", "gpt-4o")
    [opened] = load({"messages": conversation(), "tools": TOOLS}, supplied=supplied)
    facts = AppTest.from_function(script, args=[opened.row.id], default_timeout=60).run().table[0].value.iloc[:, 0]
    assert ("gpt-4o" in facts["Supplied by you"], "prompt" in facts["Supplied by you"]) == (True, False)
    assert "1 tool" in facts["Attached, but not used"]
