"""Keeps the keys and values of finished replies, for the prompts that go on from them."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor

from protocols.models import Tokens

__all__ = ["KvCache"]

_MOST_BYTES = 256 * 2**20
# White space at the end of a reply is gone when it is quoted, and its last word may be tokenised in another way.
_TOKENS_THAT_MAY_DIFFER = 2


class KvCache:
    """Each is used once. Positions are the fourth dimension of a tensor, which may lack a sequence's first tokens."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Tokens, Tensor] = OrderedDict()

    def keep(self, tokens: Tokens, states: Tensor) -> None:
        """Hold the states of the last of these tokens, and drop the oldest that there is no room for."""
        self._kept[tokens] = states
        while sum(each.nbytes for each in self._kept.values()) > _MOST_BYTES:
            self._kept.popitem(last=False)

    def take(self, prompt: Sequence[int], first: int) -> Tensor | None:
        """The states of a prompt's tokens from `first` on, as far as they are known. Its last token is never known."""
        for tokens, states in self._kept.items():
            start, end = len(tokens) - states.shape[3], len(tokens) - _TOKENS_THAT_MAY_DIFFER
            if start <= first < end < len(prompt) and tokens[:end] == prompt[:end]:
                return self._kept.pop(tokens)[..., first - start : end - start, :]
        return None
