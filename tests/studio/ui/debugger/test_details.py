from streamlit.testing.v1 import AppTest

from storage.model import Supplied
from tests.logs import conversation


def script(transcript_id):
    from studio.ui.debugger.details import details
    from studio.ui.session import library

    details(library().open(transcript_id))


def test_a_prompt_that_the_log_overrides_is_not_called_supplied(load):
    [opened] = load(conversation(), supplied=Supplied(system="Be kind.", model="gpt-4o"))
    facts = AppTest.from_function(script, args=[opened.row.id], default_timeout=60).run().table[0].value.iloc[:, 0]
    assert ("gpt-4o" in facts["Supplied by you"], "prompt" in facts["Supplied by you"]) == (True, False)
    assert "a system prompt" in facts["Attached, but not used"]
