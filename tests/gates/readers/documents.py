"""Small documents about invented people, in each syntax that has a reader, and the ways that tools wrap one."""

import base64
import csv
import html
import io
import itertools
import json
import quopri
import shlex
import urllib.parse
from typing import NamedTuple
from xml.etree import ElementTree

import yaml
from hypothesis import strategies as st


class Person(NamedTuple):
    last_name: str
    ssn: str
    password: str


SURNAMES = ["Valtonen", "Okoro", "O'Madden", "Muñoz", "Quenby", "Brandvold", "Thorsby"]
PASSWORD_STARTS = ["zq", "Vole", "!Xk"]
PASSWORD_SYMBOLS = ["", "", "#", "'", '"', "&", ",", ";", "<", "=", "%", "@", "$"]
PASSWORD_ENDS = ["wren", "Xv9"]

_surnames = st.sampled_from(SURNAMES)
_ssns = st.integers(100_010_001, 665_999_999).map(str)
_passwords = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(PASSWORD_STARTS),
    st.integers(100, 999),
    st.sampled_from(PASSWORD_SYMBOLS),
    st.sampled_from(PASSWORD_ENDS),
)
people = st.lists(
    st.builds(Person, _surnames, _ssns, _passwords),
    min_size=1,
    max_size=3,
    unique_by=(lambda person: person.ssn, lambda person: person.password),
)


def invent_people(rng):
    """Yield people without end. They have each surname in turn, and each symbol in their passwords."""
    surnames = rng.sample(SURNAMES, len(SURNAMES))
    symbols = rng.sample(PASSWORD_SYMBOLS, len(PASSWORD_SYMBOLS))
    for surname, symbol in zip(itertools.cycle(surnames), itertools.cycle(symbols), strict=True):
        password = f"{rng.choice(PASSWORD_STARTS)}{rng.randint(100, 999)}{symbol}{rng.choice(PASSWORD_ENDS)}"
        yield Person(surname, str(rng.randint(100_010_001, 665_999_999)), password)


def _records(rows):
    return [{**person._asdict(), "plan": "basic"} for person in rows]


def _csv(rows):
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows([[*Person._fields, "plan"], *([*row, "basic"] for row in rows)])
    return file.getvalue()


def _aligned(rows):
    table = [[*Person._fields, "plan"], *([*row, "basic"] for row in rows)]
    return "".join("".join(cell.rjust(15) for cell in row) + "\n" for row in table)


def _html(rows):
    header = "".join(f"<th>{label}</th>" for label in Person._fields)
    body = ["".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in rows]
    return "<table>\n" + "".join(f"<tr>{cells}</tr>\n" for cells in [header, *body]) + "</table>\n"


def _xml(rows):
    root = ElementTree.Element("people")
    for person in rows:
        element = ElementTree.SubElement(root, "row", password=person.password)
        ElementTree.SubElement(element, "last_name").text = person.last_name
        ElementTree.SubElement(element, "ssn").text = person.ssn
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _quoted(text):
    return json.dumps(text, ensure_ascii=False)


def _sql(rows):
    tuples = [", ".join("'{}'".format(cell.replace("'", "''")) for cell in row) for row in rows]
    return "INSERT INTO people (last_name, ssn, password) VALUES\n" + ",\n".join(f"({row})" for row in tuples) + ";\n"


def _mail(encoding, encode):
    def write(rows):
        return (
            f"Subject: rows\nContent-Transfer-Encoding: {encoding}\n\n{encode(_csv(rows).encode()).decode()}--end--\n"
        )

    return write


def _each(template, quote=_quoted):
    return lambda rows: "".join(template.format(*map(quote, person)) for person in rows)


WRITERS = {
    "json": lambda rows: json.dumps(_records(rows), indent=1) + "\n",
    "json rows": lambda rows: json.dumps([Person._fields, *rows]) + "\n",
    "csv": _csv,
    "aligned": _aligned,
    "html": _html,
    "xml": _xml,
    "yaml": lambda rows: yaml.safe_dump(_records(rows), allow_unicode=True),
    "yaml flow": lambda rows: yaml.safe_dump(_records(rows), allow_unicode=True, default_flow_style=True),
    "toml": _each("[[people]]\nlast_name = {}\nssn = {}\npassword = {}\n"),
    "env": _each("LAST_NAME={}\nUSER_SSN={}\nDB_PASSWORD={}\n", str),
    "sql": _sql,
    "quoted-printable": _mail("quoted-printable", quopri.encodestring),
    "base64": _mail("base64", base64.encodebytes),
    "shell": _each("adduser --last-name={} --ssn={} --password {} --plan basic\n", shlex.quote),
    "url": _each("GET /join?last_name={}&ssn={}&password={}&plan=basic\n", urllib.parse.quote),
    "python": _each("def join():\n    return Member(last_name={}, ssn={}, password={})\n"),
    "javascript": _each("const member = {{\n  lastName: {},\n  ssn: {},\n  password: {},\n}};\n"),
}


def _prefixed(prefix):
    def wrap(text):
        return "".join(prefix.format(number) + line for number, line in enumerate(text.splitlines(True), start=8))

    return wrap


WRAPPERS = {
    "plain": str,
    "cat -n": _prefixed("{:6}\t"),
    "arrows": _prefixed("{:4}→"),
    "grep": _prefixed("data/seed.txt:{}:"),
    "container": _prefixed("web_1  | "),
    "diff": lambda text: "@@ -0,0 +1,9 @@\n" + _prefixed("+")(text),
    "fence": lambda text: f"```\n{text}```\n",
    "json string": lambda text: json.dumps({"output": text}) + "\n",
    "crlf": lambda text: text.replace("\n", "\r\n"),
}
