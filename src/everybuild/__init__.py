"""Find every configuration in which a CUDA or HIP project fails to build."""

from everybuild.version import __version__

__all__ = [
    "EverybuildError",
    "Finding",
    "Presence",
    "Repair",
    "Report",
    "__version__",
    "check",
    "explain",
    "fix",
    "init",
    "matrix",
    "when",
]

TYPE_CHECKING = False  # importing `typing` would slow down `everybuild --version`
if TYPE_CHECKING:
    from everybuild.api import check, explain, fix, init, matrix, when
    from everybuild.errors import EverybuildError
    from everybuild.model import Finding, Presence, Report
    from everybuild.repair.records import Repair
else:
    _HOMES = {
        "check": "api",
        "explain": "api",
        "fix": "api",
        "init": "api",
        "matrix": "api",
        "when": "api",
        "EverybuildError": "errors",
        "Finding": "model",
        "Presence": "model",
        "Repair": "repair.records",
        "Report": "model",
    }

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'everybuild' has no attribute {name!r}")
        return getattr(import_module(f"everybuild.{_HOMES[name]}"), name)
