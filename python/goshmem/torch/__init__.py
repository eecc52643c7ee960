"""The torch.distributed backend "goshmem".

Once the package is installed, `import torch` registers the backend through an entry point. Importing this module does
so too. Neither loads the library.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch._C._distributed_c10d import ProcessGroup, _DistributedBackendOptions

__all__ = ["register"]


def register() -> None:
    """Makes the name "goshmem" known to torch.distributed."""
    # Not at the top: importing PyTorch calls this function, which must exist by then.
    import torch.distributed as dist

    if dist.is_available() and "goshmem" not in dist.Backend.backend_list:
        # The group takes NPU tensors too. Listing "npu" would make it that device's default backend in every program.
        dist.Backend.register_backend("goshmem", _create, extended_api=True, devices=["cpu", "cuda"])


def _create(options: "_DistributedBackendOptions", _: object) -> "ProcessGroup":
    from goshmem.torch import _callers, _group, _membership

    return _group.ProcessGroup(_membership.join(options, _callers.requested_backends()), options.store)


register()
