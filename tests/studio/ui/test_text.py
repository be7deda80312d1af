from studio.ui import markup
from studio.ui.text import literal, with_code


def test_a_direction_control_is_shown_and_not_obeyed():
    assert literal("pay \u202egnp.exe שלום") == "` pay \\u202egnp.exe שלום `"
    assert markup.text("a\u2067<b>") == '<div class="">a\\u2067&lt;b&gt;</div>'


def test_code_in_a_sentence_loses_its_backticks_and_stays_text():
    assert with_code("Run it through `studio record`.") == "` Run it through ` *` studio record `*` . `"
    assert with_code("`![a](b)` and a stray ` *c*") == "*` ![a](b) `* `` and a stray ` *c* ``"
