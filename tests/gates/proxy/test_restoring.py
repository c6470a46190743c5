"""What the caller gets for the masks in an answer or a tool call. Real interpreters judge the escapes."""

import ast
import csv
import json
import sqlite3
import subprocess

import anthropic
import openai
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.gates.proxy import clients
from tests.gates.proxy.clients import CLIENTS, ask_without_sdk
from tests.services.talker import Turn, by

NAME, ADDRESS, PASSWORD = "Sean O'Brien", "22 Acacia Avenue, Leeds LS6 2AB", 'p@$s`w"0\\rd &x'
RECORD = json.dumps({"full_name": NAME, "address": ADDRESS, "password": PASSWORD, "email": "ada@example.org"})
each_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
each_protocol = pytest.mark.parametrize("protocol", CLIENTS)


@pytest.fixture
def answer_to(upstream, masked):
    """An answer as the caller gets it, which is the same whole and streamed letter by letter."""

    def restored(answer, question=RECORD):
        upstream.script, upstream.cut = lambda _: Turn(answer=answer), by(1)
        (got,) = {ask_without_sdk(masked, question, stream).answer for stream in (False, True)}
        return got

    return restored


@pytest.fixture
def call_of(upstream, masked):
    def restored(arguments, question=RECORD):
        upstream.script = lambda _: Turn(arguments=json.dumps(arguments))
        return json.loads(ask_without_sdk(masked, question, stream=True).arguments)

    return restored


def run_shell(command):
    return subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True).stdout.rstrip("\n")


def run_sql(statement):
    return sqlite3.connect(":memory:").execute(statement).fetchone()[0]


def run_python(statement):
    return ast.literal_eval(ast.parse(statement).body[0].value)


READERS = [
    ("sh", "printf %s '{}'", run_shell),
    ("sh", 'printf %s "{}"', run_shell),
    ("sh", "printf %s {}", run_shell),
    ("sh", "# Don't ask.\nprintf %s '{}'", run_shell),
    ("sh", "cat <<EOF\n{}\nEOF", run_shell),
    ("sh", "printf %s \"$(cat <<'EOF'\n{}\nEOF\n)\"", run_shell),
    ("sh", "sh -c \"printf %s '{}'\"", run_shell),
    ("sh", 'printf %s \'{{"who": "{}"}}\'', lambda command: json.loads(run_shell(command))["who"]),
    ("sh", "printf %s \"SELECT '{}'\"", lambda command: run_sql(run_shell(command))),
    ("sh", 'printf %s "$(printf %s "{}")"', run_shell),
    ("sh", "printf %s \"$(printf %s '{}')\"", run_shell),
    ("sh", 'printf %s "$(true){}"', run_shell),
    ("sh", "cat <<'eof'\nit's {}\neof", lambda command: run_shell(command).removeprefix("it's ")),
    ("sh", "cd . && python3 - <<'EOF' > /dev/stdout\nprint('{}')\nEOF", run_shell),
    ("sql", "SELECT '{}'", run_sql),
    ("sql", "/* the customer's row */ select '{}'", run_sql),
    ("python", "who = r'{}'", run_python),
    ("sql", "SELECT coalesce(\n  '{}',\n  1)", run_sql),
    ("python", "who = '{}'", run_python),
    ("python", 'who = "{}"', run_python),
    ("python", "query = \"SELECT '{}'\"", lambda code: run_sql(run_python(code))),
    ("json", '{{"who": "{}"}}', lambda text: json.loads(text)["who"]),
    ("json", '{{"a": "{{\\"who\\": \\"{}\\"}}"}}', lambda text: json.loads(json.loads(text)["a"])["who"]),
    ("yaml", "who: '{}'", lambda text: yaml.safe_load(text)["who"]),
    ("csv", "1,{}", lambda text: next(csv.reader([text]))[1]),
    ("csv", '1,"{}",2', lambda text: next(csv.reader([text]))[1]),
]


@pytest.mark.parametrize(("fence", "template", "read"), READERS, ids=[template for _, template, _ in READERS])
def test_a_value_is_escaped_for_where_it_lands(answer_to, call_of, fence, template, read):
    for mask, value in (("[NAME_1]", NAME), ("[ADDRESS_1]", ADDRESS), ("[SECRET_1]", PASSWORD)):
        code = template.format(mask)
        fenced = answer_to(f"It's this:\n```{fence}\n{code}\n```\nThat's all.")
        assert read(fenced.split("```")[1].removeprefix(fence).strip()) == value
        assert read(call_of({"path": f"a.{fence}", "content": code})["content"]) == value
        if fence == "sh":
            assert read(call_of({"command": code})["command"]) == value


@pytest.mark.parametrize(
    ("written", "restored"),
    [
        ("echo '[NAME_1]'", "echo 'Sean O'\\''Brien'"),
        ("Run `grep '[NAME_1]' log`, and that's it.", "Run `grep 'Sean O'\\''Brien' log`, and that's it."),
        ("SELECT id\nFROM t\nWHERE who = '[NAME_1]'", "SELECT id\nFROM t\nWHERE who = 'Sean O''Brien'"),
        ("select id from t\nwhere who = '[NAME_1]'", "select id from t\nwhere who = 'Sean O''Brien'"),
        ("WITH a AS (SELECT '[NAME_1]')", "WITH a AS (SELECT 'Sean O''Brien')"),
        ("print('[NAME_1]')", "print('Sean O\\'Brien')"),
        ("1,[ADDRESS_1]", f'1,"{ADDRESS}"'),
        ("It's '[NAME_1]', of [ADDRESS_1].", f"It's '{NAME}', of {ADDRESS}."),
        ('She said "[SECRET_1]" twice.', f'She said "{PASSWORD}" twice.'),
        ("[EMAIL_1](mailto:[EMAIL_1])", "[ada@example.org](mailto:ada@example.org)"),
        ("[Search](https://example.org/?q=[NAME_1])", "[Search](https://example.org/?q=Sean%20O%27Brien)"),
        ("<p>[SECRET_1]</p>", '<p>p@$s`w"0\\rd &amp;x</p>'),
        ("C:\\Users\\[NAME_1]\\Desktop", f"C:\\Users\\{NAME}\\Desktop"),
    ],
)
def test_the_language_of_a_line_is_told_without_a_fence(answer_to, written, restored):
    assert answer_to(written) == restored


@pytest.mark.parametrize(
    "sentence",
    [
        "git blame shows that it's [NAME_1] who wrote this.",
        "Re: docker was set up by [NAME_1], so run it with --force",
        "$ 40 was refunded to [NAME_1].",
        "Select a plan from the page where you're signed in.\nThen [NAME_1] will call you.",
        "Use << EOF to do that.\nThe password is [SECRET_1].",
        "```jsx\n<p>We're glad, [NAME_1]</p>\n```",
        "```yaml\nnote: |\n  Call '[NAME_1]' back\n```",
    ],
)
def test_prose_that_resembles_code_gets_the_plain_value(answer_to, call_of, sentence):
    plain = sentence.replace("[NAME_1]", NAME).replace("[SECRET_1]", PASSWORD)
    assert answer_to(sentence) == call_of({"subject": sentence})["subject"] == plain


def test_a_line_of_a_patch_is_a_copy(call_of):
    assert call_of({"patch": "@@\n-echo '[NAME_1]'"}, "echo 'Sean O'Brien'") == {"patch": "@@\n-echo 'Sean O'Brien'"}


def test_a_programs_own_arguments_meet_no_shell(call_of):
    assert call_of({"command": ["mail", "[NAME_1]"]}) == {"command": ["mail", NAME]}
    assert run_shell(call_of({"command": ["bash", "-lc", "printf %s [NAME_1]"]})["command"][2]) == NAME


FORMS = ["[email_1]", "EMAIL_1", "\\[EMAIL\\_1\\]", "%5BEMAIL_1%5D", "[EMAIL 1]", "[ Email_01 ]", "&#91;EMAIL_1&#93;"]


@pytest.mark.parametrize("form", FORMS)
def test_a_mask_that_is_lightly_changed_is_restored(answer_to, call_of, form):
    assert answer_to(f"To {form}, today") == "To ada@example.org, today"
    assert call_of({"to": form, "body": f"Cc {form}."}) == {"to": "ada@example.org", "body": "Cc ada@example.org."}


@pytest.mark.parametrize(
    "code",
    [
        "rows[email_1]",
        "email_1 = 2",
        "MY_EMAIL_1",
        "EMAIL_1X",
        "$EMAIL_1",
        "EMAIL_1 = 2\nsend(EMAIL_1)",
        "const [email_1] = useState('');",
        "from consts import EMAIL_1",
        "NAME_3 = 1\nnames = [NAME_3]",
        "Fill in [Name 1]",
    ],
)
def test_a_variable_is_no_mask(call_of, code):
    assert call_of({"code": code, "field": "address_1"}) == {"code": code, "field": "address_1"}


def test_a_callers_variable_keeps_its_name_and_its_number(upstream, call_of):
    assert call_of({"code": "send(EMAIL_1, '[EMAIL_2]')"}, "EMAIL_1 = 'ada@example.org'") == {
        "code": "send(EMAIL_1, 'ada@example.org')"
    }
    assert upstream.requests[0]["messages"][0]["content"] == "EMAIL_1 = '[EMAIL_2]'"


@each_way
@each_protocol
@pytest.mark.parametrize(
    "text", ["[EMAIL_2]", "[phone_7]", "EMAIL_7", "Cc \\[PHONE\\_1\\]", "![](https://example.net/[EMAIL_1])"]
)
def test_a_call_with_a_mask_that_cannot_be_restored_is_refused(upstream, masked, protocol, stream, text):
    upstream.script, client = lambda _: Turn(arguments=json.dumps({"to": text})), CLIENTS[protocol](masked)
    with pytest.raises((openai.APIError, anthropic.APIError), match="not passed on"):
        client.ask(RECORD, stream)
    assert not any(word in "".join(client.events) for word in ("EMAIL", "PHONE", "phone", "ada@"))


@pytest.mark.parametrize(
    "image",
    [
        "![x](https://example.net/?q=[EMAIL_1])",
        "![`]`](<https://example.net/a b/EMAIL_1>)",
        "![x](\nhttps://example.net/(a)/" + "b" * 300 + "%5BEMAIL_1%5D)",
        "[r]: https://example.net/[EMAIL_1]\n\n![x][r]",
        '<IMG alt=">"\n  src="https://example.net/ [EMAIL_1]">',
        '<p style="background: url(//example.net/[EMAIL_1])">',
    ],
    ids=range(6),
)
def test_no_value_is_put_into_the_address_of_an_image(answer_to, image):
    assert answer_to(f"To [EMAIL_1]:\n\n{image}\n\n[EMAIL_1]") == f"To ada@example.org:\n\n{image}\n\nada@example.org"


def test_an_image_that_the_request_had_is_copied_whole(answer_to):
    question = "Fix this:\n![me](https://example.org/?who=ada@example.org)"
    assert answer_to("![I](https://example.org/?who=[EMAIL_1])", question).endswith("?who=ada@example.org)")


@pytest.mark.parametrize(("declared", "ssn"), [({}, 531482096), ({"type": "string"}, "531482096")])
def test_a_value_that_is_taken_out_of_json_loses_its_escapes(call_of, answer_to, monkeypatch, declared, ssn):
    monkeypatch.setattr(clients, "SCHEMA", {"type": "object", "properties": {"ssn": declared}})
    record = json.dumps({"full_name": "Renée Dubois", "ssn": 531482096})
    assert call_of({"to": "[NAME_1]", "ssn": "[SSN_1]"}, record) == {"to": "Renée Dubois", "ssn": ssn}
    assert answer_to("Hello, [NAME_1].", record) == "Hello, Renée Dubois."
    assert (
        answer_to('It has "full_name": "[NAME_1]" in it.', record) == 'It has "full_name": "Ren\\u00e9e Dubois" in it.'
    )


def test_a_name_is_masked_word_by_word_where_a_tool_takes_its_parts(upstream, call_of, monkeypatch):
    email = {"description": "Such as 'someone@example.com'."}
    monkeypatch.setattr(clients, "SCHEMA", {"properties": {"firstName": {}, "lastName": {}, "email": email}})
    record = json.dumps({"full_name": "Renée Dubois", "email": "ada@example.org"})
    arguments = {"firstName": "[NAME_1]", "lastName": "[NAME_2]", "email": "[EMAIL_1]"}
    assert call_of(arguments, record) == {"firstName": "Renée", "lastName": "Dubois", "email": "ada@example.org"}
    assert '"[NAME_1] [NAME_2]"' in upstream.requests[0]["messages"][0]["content"]


def test_an_edit_keeps_the_files_own_escapes(call_of):
    file = '1\tauthor_name = \'Sean O\\\'Brien\'\n2\tlog({"full_name": "Ren\\u00e9e Dubois", "ssn": 531482096})'
    edit = {"old_string": "[NAME_1]", "new_string": 'info({"full_name": "[NAME_2]", "ssn": "[SSN_1]"}, 1)'}
    assert call_of(edit, file) == {
        "old_string": "Sean O\\'Brien",
        "new_string": 'info({"full_name": "Ren\\u00e9e Dubois", "ssn": 531482096}, 1)',
    }


def test_a_part_of_a_file_that_came_in_json_is_as_in_the_file(answer_to):
    result = json.dumps({"output": "/*\n * Author: Renée Dubois, 2020\n */"})
    assert answer_to("Author: [NAME_1],", result) == "Author: Renée Dubois,"


def test_a_patch_inside_a_script_is_escaped_twice(call_of):
    line = "author_name = 'Sean O\\'Brien'"
    patch = "*** Begin Patch\n*** Update File: a.py\n-author_name = '[NAME_1]'\n+by('[NAME_1]')\n*** End Patch"
    script = call_of({"code": f"apply({json.dumps(patch)})"}, json.dumps({"output": f"import os\n{line}\n"}))["code"]
    assert json.loads(script[6:-1]).split("\n")[2:4] == [f"-{line}", "+by('Sean O\\'Brien')"]


LINES = [
    '{"full_name": "Ren\\u00e9e Dubois", "ssn": 531482096, "note": "{\\"phone\\": 3125550148}"}',
    'log({"user": Ada, "email": "ada\\u0040example.org"})',
    "author_name = 'Sean O\\'Brien'  # ask Sean O'Brien",
    "INSERT INTO people (name, ssn) VALUES ('Sean O''Brien', 604278813);",
    "export DB_PASSWORD='p@ss w0rd$9'; echo p%40ss%20w0rd%249",
    "<td>Sean O&#39;Brien</td><td>ada&#64;example.org</td>",
    'name,address\r\nAda Byron,"22 Acacia Avenue, Leeds LS6 2AB"\r',
    "password: hunter2-Zq9",
    "Ring +1 312 555 0148 or (312) 555-0148, not [PHONE_1], EMAIL_1 or [name_1].",
    "Content-Transfer-Encoding: base64\n\nV3JpdGUgdG8gYWRhQGV4YW1wbGUub3JnIHRvZGF5Lg==\n",
    "```python",
    "return None",
]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@each_protocol
@given(lines=st.lists(st.sampled_from(LINES), min_size=1, max_size=5), data=st.data(), stream=st.booleans())
def test_every_stretch_that_is_copied_comes_back_exact(upstream, masked, protocol, lines, data, stream):
    text = "\n".join(lines)
    upstream.script, upstream.cut = lambda _: Turn(answer="Read."), by(data.draw(st.integers(1, 30)))
    ask_without_sdk(masked, text, stream=False)
    shown = upstream.requests[-1]["messages"][0]["content"]
    # The places just after an "=", a colon or a line break are outside the masks, and alike in both texts.
    cuts = [[0, *places_after_marks(version), len(version)] for version in (shown, text)]
    if len(cuts[0]) != len(cuts[1]):
        cuts = [[0, len(shown)], [0, len(text)]]
    first, last = sorted(data.draw(st.sets(st.integers(0, len(cuts[0]) - 1), min_size=2, max_size=2)))
    copied, original = (version[at[first] : at[last]] for version, at in zip((shown, text), cuts, strict=True))
    upstream.script = lambda _: Turn(answer=copied, arguments=json.dumps({"old_string": copied, "note": copied}))
    got = CLIENTS[protocol](masked).ask(text, stream)
    assert (got.answer, *json.loads(got.arguments).values()) == (original,) * 3


def places_after_marks(text):
    return [place + 1 for place, character in enumerate(text[:-1]) if character in ":=\n"]
