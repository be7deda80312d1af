"""Where a replay is sent. An endpoint names the variable that holds its key, and never holds the key."""

import os
import re
from dataclasses import asdict, dataclass, replace
from urllib.parse import parse_qsl, urlencode, urlsplit

from storage import settings
from storage.model import Api, StudioError
from storage.sqlite.database import Database
from studio.providers import REPLAY_APIS, local_model
from studio.providers.base import Provider
from studio.providers.registry import check_api, provider_for
from studio.providers.vendors import is_api_version

DUMMY_KEY = "no-key"
_AZURE_HOSTS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")


@dataclass(frozen=True)
class Endpoint:
    api: Api | None = None  # None for the API that the decision was recorded on
    base_url: str | None = None  # None for the provider's own service
    api_key_env: str | None = None
    model: str | None = None  # None for the recorded model
    timeout: float = 300.0  # seconds for one call

    def __post_init__(self) -> None:
        if self.api is not None:
            check_api(self.api)
        if self.is_local_model:
            if self.api not in (None, "openai-chat") or self.model not in (None, local_model.MODEL) or self.api_key_env:
                raise StudioError("The small local model takes no other API, model name or key. Leave those out.")
        elif self.base_url:
            _split(self.base_url)
        if self.api_key_env:
            check_variable(self.api_key_env)

    def on(self, recorded: Api) -> "Endpoint":
        """With its API settled."""
        if self.is_local_model:
            return replace(self, api="openai-chat", model=local_model.MODEL)
        return replace(self, api=self.api or provider_for(recorded).api)

    @property
    def is_local_model(self) -> bool:
        return self.base_url == local_model.ADDRESS

    @property
    def provider(self) -> Provider:
        """Until the API is settled, that of Chat Completions, which most servers speak."""
        return provider_for(self.api or "openai-chat")

    @property
    def path(self) -> str:
        return self.provider.path

    @property
    def _address(self) -> str:
        if self.is_local_model:
            return "http://localhost/v1"  # its port is known only once a call has started it
        vendor = self.provider.vendor
        # Whoever sets the SDK's address variable keeps that address's key in the SDK's key variable.
        return self.base_url or os.environ.get(vendor.address_variables[0]) or vendor.address

    @property
    def query(self) -> dict[str, str]:
        return _split(self._address)[1]

    @property
    def root(self) -> str:
        """The address that `path` is added to. People paste it with and without that path."""
        vendor = self.provider.vendor
        address = _split(self._address)[0].rstrip("/")
        for api in REPLAY_APIS:
            address = address.removesuffix(provider_for(api).path.removeprefix("/v1"))
        return address if vendor.address_has_version else address.removesuffix("/v1")

    @property
    def destination(self) -> str:
        if self.is_local_model:
            return self.host
        return self.root + self.path + (f"?{urlencode(self.query)}" if self.query else "")

    @property
    def host(self) -> str:
        return urlsplit(self.root).hostname or ""

    @property
    def hosted(self) -> bool:
        """Whether this is the vendor's own service."""
        return self.root == self.provider.vendor.address

    @property
    def key_variable(self) -> str | None:
        """An address that the user gave gets no key unless they name one for it."""
        return self.api_key_env or (None if self.base_url else self.provider.vendor.key_variable)

    @property
    def has_key(self) -> bool:
        """Whether it has the key that it needs, if it needs one."""
        return self.key_variable is None or bool(os.environ.get(self.key_variable, "").strip())

    def key(self) -> str:
        """Raises if it cannot be called yet."""
        if self.is_local_model:
            local_model.check_ready()
        return secret(self.key_variable) if self.key_variable else DUMMY_KEY

    def key_headers(self, key: str) -> dict[str, str]:
        """Azure reads a key from a header of its own, and takes only a sign-in token (a JWT) as a bearer's."""
        is_azure = bool(self.query) or self.host.endswith(_AZURE_HOSTS)
        return {"authorization": f"Bearer {key}"} | ({"api-key": key} if is_azure and not key.startswith("eyJ") else {})


def _split(address: str) -> tuple[str, dict[str, str]]:
    root, _, query = address.partition("?")
    if query and not is_api_version(query):
        raise StudioError("The only query that the address can hold is Azure's api-version. A key goes in a variable.")
    return check_url(root), dict(parse_qsl(query))


def secret(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise StudioError(
            f"{variable} is not set. Set it to your key and start the studio again, or choose another endpoint."
        )
    if not (value.isascii() and value.isprintable()):
        raise StudioError(f"{variable} holds characters that no key has. Copy the key again.")
    return value


def check_variable(name: str) -> None:
    # Some keys are made of the same characters as a name; being long and in mixed case gives them away.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}|[A-Za-z_][A-Za-z0-9_]{0,23}", name):
        raise StudioError("Give the name of the environment variable that holds the key, such as MY_KEY, not the key.")


def check_url(address: str) -> str:
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s\x00-\x1f]", address):
        raise StudioError("The address must be an http or https URL, such as http://127.0.0.1:8080/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise StudioError("The address cannot hold a password or a query. Put the key in an environment variable.")
    return address


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"localhost|::1|127(\.\d+){3}", host))


def saved(db: Database) -> dict[str, Endpoint]:
    return {name: Endpoint(**fields) for name, fields in (settings.get(db, "endpoints") or {}).items()}


def save(db: Database, name: str, endpoint: Endpoint | None) -> None:
    """None removes it."""
    if not name.strip():
        raise StudioError("Give the endpoint a name.")
    endpoints = saved(db) | {name.strip(): endpoint}
    settings.put(db, "endpoints", {key: asdict(each) for key, each in endpoints.items() if each})
