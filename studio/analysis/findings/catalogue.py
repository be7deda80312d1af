"""Every rule of this process: built in, installed as a plugin, or registered in a notebook."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points

from storage.model import StudioError
from studio.analysis.findings.registry import REGISTERED, Rule

# Importing a module registers its rules.
from studio.analysis.findings.rules import (  # noqa: F401
    arguments,
    claims,
    endings,
    errors,
    injections,
    loops,
    refusals,
    results,
)

PLUGINS = "replay_studio.plugins"


def rules() -> Mapping[str, Rule]:
    load_plugins()
    return REGISTERED


@cache
def load_plugins() -> None:
    """Imports the modules that installed packages name in the entry-point group, so that what they add registers."""
    earlier = set(REGISTERED)
    for plugin in entry_points(group=PLUGINS):
        try:
            plugin.load()
        except Exception as error:
            raise StudioError(f"The plugin {plugin.name} failed to load: {error!r}. Fix or uninstall it.") from error
    for id in REGISTERED.keys() - earlier:  # these register at every start, so only their file says that they changed
        REGISTERED[id] = replace(REGISTERED[id], registration=None)
