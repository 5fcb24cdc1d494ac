"""Low-light stereo enhancement."""

from typing import TYPE_CHECKING, Any

from wdci_ros.errors import EnhancementError, WdciError

if TYPE_CHECKING:
    from wdci_ros.enhancer import Enhancer

__all__ = ["EnhancementError", "Enhancer", "WdciError"]


def __getattr__(name: str) -> Any:
    """Imports torch only when it is needed, so that `wdci --help` is quick."""
    if name != "Enhancer":
        raise AttributeError(name)
    from wdci_ros.enhancer import Enhancer

    return Enhancer
