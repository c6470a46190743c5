"""Tells ordinary words, which the tagger sometimes takes for a company or a job, from those that could be one."""

import re

from gates.detectors.hybrid.variants import is_common
from protocols.words import words_of

__all__ = ["is_ordinary"]

_FAMILIAR = 3.8
_WORKER = re.compile(
    r"(?:\w{2,}(?:er|or|ist|yst|ian|[ae]nt|m[ae]n|ee|ive|ary|ress)|nurse|chef|pilot|judge|clerk|cook|coach|guard|head"
    r"|chief|c[eft]o|priest|maid|surgeon|attorney|mechanic|architect|intern|associate|principal|captain|poet|athlete"
    r"|vet|aide|deputy|sheriff|model|host|critic|colonel|bishop|lead|guide|crew|admin)s?"
)


def is_ordinary(kind: str, span: str) -> bool:
    """Familiar words without a capital name no company, and no job unless one is a word for a worker."""
    if kind not in ("company", "job_title") or not span.islower():
        return False
    words = words_of(span)
    return all(is_common(word, _FAMILIAR) for word in words) and not (
        kind == "job_title" and any(map(_WORKER.fullmatch, words))
    )
