"""What keeps pickles loadable while the internals move."""

import sys
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

STATE_VERSION = 3

VERSION_KEY = "_skshapley_state_version"
_PUBLIC_SUBPACKAGES = ("skshapley.games", "skshapley.removal")

F = TypeVar("F", bound=Callable[..., Any])


def _public_module(definition: Any) -> str:
    home = ".".join(definition.__module__.split(".")[:2])
    return home if home in _PUBLIC_SUBPACKAGES else "skshapley"


def public(function: F) -> F:
    """Give a function its public import path, which is what pickles then record."""
    function.__module__ = _public_module(function)
    return function


class _ClassByName(NamedTuple):
    """Is unpickled as the class at this path."""

    path: str

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return resolve_name, (self.path,)


class Versioned:
    """Pickles under the public path and the state version, without what can be rebuilt.

    A class that gains a parameter or attribute after a release lists it in ``_added``, with the
    value that gives the old behaviour. ``STATE_VERSION`` rises once per release that does so.
    """

    _added: ClassVar[dict[str, Any]] = {}  # merged along the MRO
    _derived: ClassVar[tuple[str, ...]] = ()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        kind, home = type(self), _public_module(type(self))
        is_public = getattr(sys.modules[home], kind.__name__, None) is kind
        named = _ClassByName(f"{home}:{kind.__name__}") if is_public else kind
        return object.__new__, (named,), self.__getstate__()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(self._kept())
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**self._kept(), VERSION_KEY: STATE_VERSION}

    def _kept(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in self._derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(VERSION_KEY)
        if version > STATE_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored with state version {version}, and this "
                f"release reads versions up to {STATE_VERSION}. Upgrade skshapley to load it."
            )
        added: dict[str, Any] = {}
        for kind in reversed(type(self).__mro__):
            added |= vars(kind).get("_added", {})
        if "_fit_params" in state:  # engines are rebuilt from these
            new = {name: value for name, value in added.items() if name not in state}
            state["_fit_params"] = new | state["_fit_params"]
        vars(self).update(added | state)
