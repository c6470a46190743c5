"""Bank accounts and the numbers of documents. Checksums come from python-stdnum."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module

import regex

from gates.detectors.base import Candidate
from gates.detectors.rules.rule import AFTER, BEFORE, Rule
from gates.detectors.rules.validation import DOUBTFUL, LIKELY, PLAUSIBLE, SURE

__all__ = ["IDENTIFIERS"]

_DOCUMENT = (
    r"licen[cs]e|passport|\bDL\b|national (?:id|insurance)|\bid (?:card|number|no\b)|identi(?:ty|fication) "
    r"(?:card|n[ou])"
    r"|(?:tax|government|state|personal) ?(?:id|file)|medical record|\b(?:mrn|nhs|nino|itin|tin|pesel|dni|nie"
    r"|nif|cpf|bsn)\b"
    r"|aadhaar|personnummer|ausweis|reisepass|führerschein|steuer-?id|pasaporte|paszport|passeport|codice fiscale"
)
_ACCOUNT = (
    r"\b(?:account|acct|a/c)\b\.?(?= ?(?:n[ouor]|#|:|\d|is\b|ending))|\b(?:bank|checking|savings) account"
    r"|account (?:at|with) "
    r"|routing|sort code"
    r"|\b(?:iban|bban|aba|clabe)\b|konto|cuenta"
)
_NEAR = regex.compile(
    r"(?ri)(?:\b(?:number|no|nr|num|is|was|as|code|account|acct|id)|[#:=(\"'*`]|licen[cs]e|passport|\p{Lu}{3})\W{0,4}\Z"
)
_NO_IDENTIFIER = regex.compile(
    r"\d{4}-\d\d-\d\d|\d\d?[./-]\d\d?[./-]\d{4}|\d{4}-\d{4}(?<=(?:19|20)\d\d-(?:19|20)\d\d)|\d+\.\d+|\d{1,3}"
    r"(?:[ .]?000)+|\d+(?:[ -]\d)+"
)
# Capitals and digits, in groups that each have a digit, but for a series of letters at the start and at the end.
_CODE = (
    r"(?<![\p{Latin}\d$€£]|[\w][./-])(?:\d{1,4} (?=[A-Z]{2} \d))?"
    r"(?:(?!DL|ID|NO|IS|MRN|NHS|DNI|NIE|CPF|ABA|TIN|BSN)[A-Z]{1,3}[ -])?"
    r"(?=[A-Za-z]{0,5}\d)[A-Za-z\d]{1,24}+(?:[ ./-](?=[A-Z]{0,5}\d)[A-Z\d]{1,24}+){0,8}(?:[ -][A-DX]\b"
    r"(?! \p{Ll}))?(?![\p{Latin}\d%]|,\d{3})"
)
_IBAN = (
    r"(?<![\p{Latin}\d])(?:[A-Z]{2}\d\d(?:[ -]{0,2}[A-Z\d]){8,32}|[a-z]{2}\d\d(?: ?[a-z\d]){11,30})(?![\p{Latin}\d])"
)
_NATIONAL = {
    "es.dni": r"\d{8}-?[A-Z]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "cn.ric": r"[1-8]\d{5}(?:19|20)\d{9}[\dX]",
    "se.personnummer": r"(?:19|20)?\d{6}-\d{4}",
    "fi.hetu": r"\d{6}[A-]\d{3}[\dA-Y]",
    "fr.nir": r"[12] \d\d \d\d \d\d \d{3} \d{3} \d\d",
    "mx.curp": r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d",
    "ch.ssn": r"756\.\d{4}\.\d{4}\.\d\d",
}
# A British driving licence and National Insurance number have no checksum, and a shape that nothing else has.
_BRITISH = r"[A-Z][A-Z9]{4}\d{6}[A-Z][A-Z9]\d[A-Z]{2}|[A-CEGHJ-PR-TW-Z]{2}( ?)\d\d\1\d\d\1\d\d\1[A-D]"


class _Announced(Rule):
    def candidates(self, text: str, label: str) -> Iterator[Candidate]:
        return (
            super().candidates(text, label)
            if self._sign.search(text) and self._cue.search(f"{label} {text}")
            else iter(())
        )

    def judged(self, text: str, match: regex.Match, cued: bool) -> tuple[int, float]:
        """Bare digits could be a fee or a count, so they must stand right beside the word."""
        value, start = match[0], match.start()
        digits = sum(map(str.isdecimal, value))
        if not cued or digits < (6 if digits == len(value) else 5) or _NO_IDENTIFIER.fullmatch(value):
            return match.end(), 0.0
        near = start < 2 or _NEAR.search(text, max(0, start - 16), start)
        # Where an account and a document are both spoken of, the nearer word names the type.
        closest = self._cue.search(text, max(0, start - 24), start) or start < 2
        return match.end(), LIKELY + (
            0.03 if closest else 0.02
        ) if near else PLAUSIBLE if value.isupper() or "-" in value else DOUBTFUL


class _Iban(Rule):
    def judged(self, text: str, match: regex.Match, cued: bool) -> tuple[int, float]:
        """Words may follow in capitals. One that was copied wrongly is still an IBAN by its country and layout."""
        from stdnum import iban, numdb

        groups = [*regex.finditer(r"\w+", value := match[0])]
        for group in reversed(groups):
            if iban.is_valid(value[: group.end()], check_country=False):
                return match.start() + group.end(), SURE + 0.03
        known = numdb.get("iban").info(value[:2])[0][1]
        last = max((group.end() for group in groups if not group[0].isalpha()), default=0)
        long = sum(map(str.isdecimal, value)) >= (8 if cued else 12)
        return match.start() + last, SURE + 0.01 if value.isupper() and long and (known or cued) else 0.0


def _checked(module: str, value: str, cued: bool) -> float:
    return SURE - 0.04 if import_module(f"stdnum.{module}").is_valid(value) else 0.0


IDENTIFIERS = (
    _Iban("account_number", r"[A-Za-z]{2}\d\d(?:[ -]{0,2}\w){8}", _IBAN, lambda *_: 0.0, r"iban|account"),
    _Announced("account_number", r"\d(?:\D{0,24}\d){4}", _CODE, lambda *_: 0.0, _ACCOUNT),
    _Announced("id_number", r"\d(?:\D{0,24}\d){4}", _CODE, lambda *_: 0.0, _DOCUMENT),
    Rule("id_number", r"[A-Z] ?\d\d ?\d\d ?\d\d", rf"{BEFORE}(?:{_BRITISH}){AFTER}", lambda *_: LIKELY),
    *(Rule("id_number", shape, BEFORE + shape + AFTER, partial(_checked, name)) for name, shape in _NATIONAL.items()),
)
