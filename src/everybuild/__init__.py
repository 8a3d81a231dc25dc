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
    from everybuild.model.repair import Repair
else:
    import sys
    from importlib import import_module

    _MODULES = {"EverybuildError": "errors", "Finding": "model", "Presence": "model", "Report": "model"}
    _MODULES |= {"Repair": "model.repair"}

    class _Package(type(sys)):
        """Imports a public name on first use. `explain` and `fix` stay functions, though they are packages too."""

        def __getattr__(self, name: str) -> object:
            if name not in __all__:
                raise AttributeError(f"module 'everybuild' has no attribute {name!r}")
            return getattr(import_module(f"everybuild.{_MODULES.get(name, 'api')}"), name)

        def __setattr__(self, name: str, value: object) -> None:
            if name not in __all__ or not isinstance(value, type(sys)):
                super().__setattr__(name, value)

    sys.modules[__name__].__class__ = _Package
