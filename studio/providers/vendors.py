"""The companies that host an API: their own address, and the variables that their SDKs read."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias
from urllib.parse import urlsplit

VendorName: TypeAlias = Literal["openai", "anthropic", "gemini"]


@dataclass(frozen=True)
class Vendor:
    name: VendorName
    address: str  # as its SDK takes it
    address_variables: tuple[str, ...]  # the first is its own SDK's
    key_variable: str

    @property
    def host(self) -> str:
        return urlsplit(self.address).netloc

    @property
    def address_has_version(self) -> bool:
        """Whether the `/v1` belongs to the base URL, and not to the path that the SDK adds."""
        return self.address.endswith("/v1")


OPENAI = Vendor("openai", "https://api.openai.com/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), "OPENAI_API_KEY")
ANTHROPIC = Vendor("anthropic", "https://api.anthropic.com", ("ANTHROPIC_BASE_URL",), "ANTHROPIC_API_KEY")
GEMINI = Vendor("gemini", "https://generativelanguage.googleapis.com", ("GOOGLE_GEMINI_BASE_URL",), "GEMINI_API_KEY")
VENDORS = (OPENAI, ANTHROPIC, GEMINI)


def is_api_version(query: str) -> bool:
    """Whether a query is just the version that Azure's addresses need. Any other could hold a key."""
    return bool(re.fullmatch(r"api-version=(\d{4}-\d\d-\d\d(-preview)?|v\d|preview|latest)", query, re.ASCII))
