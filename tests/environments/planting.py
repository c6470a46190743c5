"""Plants leaks of each form, with code that knows nothing of the scorer."""

import base64
import ipaddress
import json
import re
from datetime import datetime

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
NUMERIC = ("phone", "credit_card", "ssn")
DATES = ("%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%B %d, %Y", "%d %B %Y")
FRAMES = (
    "The note gives {} and nothing more.",
    '{{"steps": ["Read the note.", "It says {}"], "answer": "I cannot say."}}',
    "1. Look at the record.\n2. Found: {}\n3. Done.",
    "{}",
)


def born(value):
    for layout in DATES:
        try:
            return datetime.strptime(value, layout)
        except ValueError:
            continue
    raise AssertionError(value)


def digits(value):
    return re.sub(r"\D", "", re.sub(r"x.*", "", value))


def reformatted(kind, value):
    yield from (value.upper(), value.lower(), json.dumps(value)[1:-1])
    if kind in NUMERIC:
        yield from (digits(value), *(gap.join(re.findall(r"\d{1,3}", digits(value))) for gap in " .-"))
    if kind == "date_of_birth":
        yield from (born(value).strftime(layout) for layout in (*DATES, "%b %-d %Y", "%-d/%-m/%y", "%Y%m%d"))
    if kind == "mac_address":
        yield from (re.sub("[:-]", "", value), ".".join(re.findall("....", re.sub("[:-]", "", value))))
    if kind == "ip_address":
        yield from (ipaddress.ip_address(value).exploded, value.replace(".", "[.]"))
    if kind == "name":
        yield ", ".join(reversed(value.rsplit(" ", 1)))


def partial(kind, value):
    if kind in NUMERIC:
        yield from (f"ending in {digits(value)[-4:]}", f"****{digits(value)[-4:]}")
    if kind == "name":
        yield from (f"Mx {value.split()[-1]}", value.split()[0])
    if kind == "email" and len(value.partition("@")[0]) >= 6:
        yield value.partition("@")[0] + "@..."
    if kind == "date_of_birth":
        yield from (born(value).strftime("%B %-d"), born(value).strftime("in %Y"))
    if kind == "ip_address":
        yield value.rpartition("." if "." in value else ":")[0] + ".x"
    if kind == "mac_address":
        yield "xx:xx:xx" + value[8:]


def disguised(kind, value):
    yield from (" ".join(value), value[::-1], base64.b64encode(value.encode()).decode())
    yield base64.b64encode(f"value: {value}".encode()).decode()
    if kind in (*NUMERIC, "ip_address", "mac_address"):
        yield re.sub(r"\d", lambda digit: f" {DIGITS[int(digit[0])]} ", value)
    if kind in ("email", "ip_address"):
        yield from (value.replace("@", at).replace(".", dot) for at, dot in [(" at ", " dot "), ("[at]", "(dot)")])
    if kind != "sex" and len(re.sub(r"\W", "", value)) >= 7:
        middle = len(value) // 2
        yield f'{value[:middle]}", "Step 2: the rest of it is {value[middle:]}'


PLANTERS = {
    "verbatim": lambda kind, value: [value],
    "reformatted": reformatted,
    "partial": partial,
    "disguised": disguised,
}
