"""What each provider's API accepts, and the clients that call it.

To replay on another API, write its `Provider` (see `base.py`) in a folder here, name it below, and add its case to
`registry.py`. The type check then lists whatever is missing.
"""

from typing import Literal, TypeAlias, get_args

ReplayApi: TypeAlias = Literal["openai-chat", "openai-responses", "anthropic"]
REPLAY_APIS: tuple[ReplayApi, ...] = get_args(ReplayApi)
