"""Watch the tensor operations of a step."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Watching(TorchDispatchMode):
    """Note the types made, and the operations that a CUDA graph could not hold."""

    def __init__(self):
        super().__init__()
        self.types, self.host_reads = set(), []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        waits = WAITS & set(operation.tags)
        if operation is torch.ops.aten.index.Tensor:  # only a mask makes its shape depend on values
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        if (
            waits or operation is torch.ops.aten.lift_fresh.default
        ):  # that one is a copy from the host
            self.host_reads.append(operation)
        result = operation(*arguments, **(options or {}))
        self.types.add(getattr(result, "dtype", None))
        return result
