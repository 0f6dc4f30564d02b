"""What keeps pickles loadable while the internals move."""

from typing import Any, ClassVar, TypeVar

STATE_VERSION = 1

_VERSION_KEY = "_skshapley_state_version"
_PUBLIC_SUBPACKAGES = ("skshapley.games", "skshapley.removal")

T = TypeVar("T")


def public(definition: T) -> T:
    """Give a class or function its public import path, which is what pickles then record."""
    home = ".".join(definition.__module__.split(".")[:2])
    definition.__module__ = home if home in _PUBLIC_SUBPACKAGES else "skshapley"
    return definition


class Versioned:
    """Stamp pickles with the state version, and leave out what can be rebuilt.

    A change to what any subclass stores raises ``STATE_VERSION`` and migrates older states in
    ``__setstate__``.
    """

    _derived: ClassVar[tuple[str, ...]] = ()

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key not in self._derived}
        return {**state, _VERSION_KEY: STATE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_VERSION_KEY)
        if version > STATE_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored with state version {version}, and this "
                f"release reads versions up to {STATE_VERSION}. Upgrade skshapley to load it."
            )
        vars(self).update(state)
