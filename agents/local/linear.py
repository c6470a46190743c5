"""Matrix products with 16-bit weights, through the fastest of torch's kernels that this processor has.

A row's result must not depend on the rows beside it, or a reply would depend on its batch.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

__all__ = ["Linear", "has_bfloat16"]

_Product: TypeAlias = Callable[[Tensor], Tensor]

# float16 rounds a bfloat16 weight only if it is below 2**-17, and then by less than this.
_NEGLIGIBLE = 1e-7
# A matrix is packed this many rows at a time. More would not stay in the processor's cache during a product.
_ROWS_PER_PACK = 4096
# The most weights that are widened at once for a product. On a CPU they then stay in its cache.
_WEIGHTS_PER_BLOCK = {"cpu": 2**20, "gpu": 2**25}
# The most rows that are tried as padding. See `_padding_for`.
_MOST_PADDING_ROWS = 3
# oneDNN chooses the layout of its weights for this many rows.
_USUAL_ROWS = 32


@cache
def has_bfloat16() -> bool:
    """Whether the processor has instructions that multiply bfloat16 numbers."""
    return bool(torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported())


class Linear:
    """A frozen linear layer, whose weights are packed once for a fast kernel. Its results are float32."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None, exact: bool = False) -> None:
        """With `exact`, inputs and results are never rounded to 16 bits, whatever that would gain in speed."""
        self._bias = None if bias is None else bias.float()
        blocks = weight.split(_ROWS_PER_PACK) if weight.is_cpu else [weight]
        self._products = [_prepare(block, exact) for block in blocks]

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1]).float()
        parts = [product(rows) for product in self._products]
        outputs = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        if self._bias is not None:
            outputs += self._bias
        return outputs.view(*inputs.shape[:-1], outputs.shape[1])


def _prepare(weight: Tensor, exact: bool) -> _Product:
    """Lay the weights out once for the kernel that will multiply them."""
    if not weight.is_cpu:
        return partial(_widened_product, weight)
    if weight.dtype == torch.bfloat16 and has_bfloat16() and not exact:
        return _prepare_for_onednn(weight)
    if torch.backends.quantized.engine in ("x86", "fbgemm") and _fits_float16(weight):
        packed = torch.ops.quantized.linear_prepack_fp16(weight.float(), None)
        return partial(_float16_product, packed)
    if weight.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return _prepare_for_onednn(weight)
    return partial(_widened_product, weight)


def _fits_float16(weight: Tensor) -> bool:
    """Whether float16 can hold these weights with no loss that matters."""
    if weight.dtype == torch.float32:
        return bool((weight.half() - weight).abs_().amax() < _NEGLIGIBLE)
    least, greatest = weight.aminmax()
    return max(-float(least), float(greatest)) <= torch.finfo(torch.float16).max


def _prepare_for_onednn(weight: Tensor) -> _Product:
    """Pack weights for oneDNN, which computes in the weights' own type."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)
    dtype = weight.dtype

    def product(rows: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(rows.to(dtype), packed, None, "none", [], "")
        return outputs.float()

    return product


def _float16_product(packed: object, rows: Tensor) -> Tensor:
    """Multiply by packed float16 weights. FBGEMM widens each as it loads it, and computes in 32 bits."""
    padding = _padding_for(len(rows))
    padded = pad(rows, (0, 0, 0, padding)) if padding else rows
    outputs: Tensor = torch.ops.quantized.linear_dynamic_fp16(padded, packed)
    return outputs[: len(rows)]


@cache
def _padding_for(rows: int) -> int:
    """Find by trial how many rows to add to this many, so that FBGEMM gives equal rows equal results.

    Without them, it sums a last one or two rows in another order.
    """
    random = torch.Generator().manual_seed(0)
    packed = torch.ops.quantized.linear_prepack_fp16(torch.randn(64, 256, generator=random), None)
    row = torch.randn(1, 256, generator=random)
    usual = torch.ops.quantized.linear_dynamic_fp16(row.repeat(48, 1), packed)[0]
    for padding in range(_MOST_PADDING_ROWS + 1):
        outputs = torch.ops.quantized.linear_dynamic_fp16(row.repeat(rows + padding, 1), packed)
        if (outputs == usual).all():
            return padding
    return 0


def _widened_product(weight: Tensor, rows: Tensor) -> Tensor:
    """Multiply on any device, by widening the weights to 32 bits a block at a time."""
    block_size = _WEIGHTS_PER_BLOCK["cpu" if weight.is_cpu else "gpu"]
    blocks = weight.split(max(1, block_size // weight.shape[1]))
    return torch.cat([linear(rows, block.float()) for block in blocks], dim=1)
