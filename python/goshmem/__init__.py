"""OpenSHMEM for Python: symmetric arrays, one-sided transfers, collectives and messages."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from goshmem._api import *  # noqa: F403
else:
    # Every `import torch` imports this package for its backend, so the interface is loaded at its first use.

    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            api = importlib.import_module("goshmem._api")
            globals().update({public: getattr(api, public) for public in ("__all__", *api.__all__)})
        if name not in globals():
            raise AttributeError(f"module 'goshmem' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return list(importlib.import_module("goshmem._api").__all__)
