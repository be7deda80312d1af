import pytest

from studio.analysis.evidence.vocabulary import is_idempotency_key, words
from tests.studio.analysis.findings.runs import call, each, found, user


@pytest.mark.parametrize("name", ["Idempotency-Key", "requestId", "X-Request-ID", "ClientRequestToken", "client_ref"])
def test_an_idempotency_key_is_known_in_any_style(name):
    assert is_idempotency_key(name)


@pytest.mark.parametrize("name", ["client_id", "pull_request_id"])
def test_calls_about_different_records_are_no_loop(name):
    assert not is_idempotency_key(name)
    refunds = each(call("send_refund", "Sent.", amount=5, **{name: f"K{number}"}) for number in range(4))
    assert not found("loop", user("Refund 5 to each of them.") + refunds)


def test_words_keep_their_accents():
    assert words("créerCommande_HTTP") == ("créer", "commande", "http")
