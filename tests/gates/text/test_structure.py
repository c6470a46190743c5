"""JSON and tables are masked value by value, and masks can be told apart and taken out again."""

import asyncio
import json

import pytest

from gates import load_gate
from gates.text.labels import field_of
from tests.gates.streams import fed

RULES = load_gate("rules")
SSNS = [f"5364{number:05}" for number in range(19000, 19100)]
CLEAN_LOGS = {
    "chat completion": {
        "id": "chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT",
        "object": "chat.completion",
        "created": 1741569952,
        "model": "gpt-4.1-2025-04-14",
        "system_fingerprint": "fp_44709d6fcb",
        "service_tier": "default",
        "choices": [
            {
                "index": 0,
                "finish_reason": "tool_calls",
                "message": {
                    "role": "assistant",
                    "content": "It is 9.",
                    "tool_calls": [
                        {
                            "id": "call_Zq3Lk8Xw2Vb7Nm4Rt6Yp1Hs9",
                            "type": "function",
                            "function": {"name": "get_weather", "arguments": '{"city": "Paris"}'},
                        }
                    ],
                },
                "logprobs": {"content": [{"token": "Hello", "logprob": -0.3172530512345678}]},
            }
        ],
        "usage": {"prompt_tokens": 19, "completion_tokens": 10},
    },
    "Anthropic message": {
        "id": "msg_013Zva2CMHLNnXjNJJKqJ2EF",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "content": [{"type": "thinking", "thinking": "Add them.", "signature": "EqQBCgIYAhIM1gbcDa9GJwZA2b3h"}],
        "stop_reason": "end_turn",
    },
    "OTLP": {
        "resourceSpans": [
            {
                "scopeSpans": [
                    {
                        "scope": {"name": "openai.v2", "version": "2.1.0.4"},
                        "spans": [
                            {
                                "traceId": "5b8efff798038103d269b633813fc60c",
                                "name": "chat gpt-4o",
                                "startTimeUnixNano": "1544712660000000000",
                                "attributes": [
                                    {"key": "gen_ai.system", "value": {"stringValue": "Anthropic"}},
                                    {"key": "server.address", "value": {"stringValue": "api.example.com"}},
                                ],
                            }
                        ],
                    }
                ]
            }
        ]
    },
    "Langfuse": {
        "id": "0f8fad5b-d9cb-469f-a165-70867728950e",
        "sessionId": "7c9e6679-7425-40de-944b-e07fc1f90ae7",
        "type": "GENERATION",
        "name": "ChatOpenAI",
        "level": "DEFAULT",
        "metadata": {"service.name": "ai.koog", "model_name": "Claude Opus", "bookings": ["2FBBAH", "5RJ7UH"]},
        "usagePricingTierName": "Standard",
        "observations": [{"name": "HelloTool", "agent_name": "joke_agent", "process.executable.name": "deno"}],
        "timestamp": "2025-03-04T10:00:00Z",
        "input": '[{"role": "system", "content": "You are a helpful assistant."}]',
    },
}


@pytest.fixture(scope="module")
def hybrid():
    return load_gate()


@pytest.mark.parametrize("name", CLEAN_LOGS)
def test_a_clean_log_has_no_findings(hybrid, name):
    for text in (json.dumps(CLEAN_LOGS[name]), json.dumps(CLEAN_LOGS[name], indent=2), repr(CLEAN_LOGS[name])):
        assert (hybrid.screen(text).text, RULES.screen(text).text) == (text, text)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ('{ "ssn" :531482096 ,"n":1.50e0,"s":"\\u00e9\\/"}', '{ "ssn" :"[SSN_1]" ,"n":1.50e0,"s":"\\u00e9\\/"}'),
        (
            '{"key": "user.ssn", "value": {"intValue": 531482096}}',
            '{"key": "user.ssn", "value": {"intValue": "[SSN_1]"}}',
        ),
        (
            '{"address": {"city": "Leeds", "type": "home"}, "city": "York"}',
            '{"address": {"city": "[ADDRESS_1]", "type": "home"}, "city": "York"}',
        ),
        ('{"email": {"type": "string"}, "phone_verified": 1, "password": null}', None),
        ('{"a@example.org": 1, "A@example.org": 2}', '{"[EMAIL_1]": 1, "[EMAIL_2]": 2}'),
        (
            '{"id": "a@example.org", "span_id": "4539820173645519002"}',
            '{"id": "[EMAIL_1]", "span_id": "4539820173645519002"}',
        ),
        ('{"rows": "ssn,n\\n531482096,1\\n"}', '{"rows": "ssn,n\\n[SSN_1],1\\n"}'),
        ('INFO body="{\\"dob\\": 19800304}" ok', 'INFO body="{\\"dob\\": \\"[DATE_OF_BIRTH_1]\\"}" ok'),
        ("got {'first_name': 'ann', 'ok': True}", "got {'first_name': '[NAME_1]', 'ok': True}"),
        ('{"password": "cut sh', '{"password": "[SECRET_1]'),
        ('{"a": oops, "ssn": "531482096"}', '{"a": oops, "ssn": "[SSN_1]"}'),
        ('id,body\n1,"{""card"": 4111111111111111}"\n', 'id,body\n1,"{""card"": ""[CREDIT_CARD_1]""}"\n'),
        (
            "id,pwd,via,subject\n1,a,Email,Change address\nx,b,Phone,Email\n2,c,Web,Jam",
            "id,pwd,via,subject\n1,[SECRET_1],Email,Change address\nx,[SECRET_2],Phone,Email\n2,[SECRET_3],Web,Jam",
        ),
        (
            "| Field | Value |\n|---|---|\n| Password | abc |\n| DOB | 2015-03-04 |",
            "| Field | Value |\n|---|---|\n| Password | [SECRET_1] |\n| DOB | [DATE_OF_BIRTH_1] |",
        ),
        ('n,ssn\n1,"531,482,096"', 'n,ssn\n1,"[SSN_1]"'),
        ("key,value\npassword,abc\ntimeout,30", "key,value\npassword,[SECRET_1]\ntimeout,30"),
        ('[["x-api-key", "abc"], ["accept", "def"]]', '[["x-api-key", "[SECRET_1]"], ["accept", "def"]]'),
        ('{"columns": ["n", "ssn"], "data": [[1, 531482096]]}', '{"columns": ["n", "ssn"], "data": [[1, "[SSN_1]"]]}'),
        ('{"dob": {"year": 1985, "day": 4}}', '{"dob": {"year": "[DATE_OF_BIRTH_1]", "day": "[DATE_OF_BIRTH_2]"}}'),
        ("[312 555 0148] and [10.0.0.7]", "[312 555 0148] and [[IP_ADDRESS_1]]"),
        (
            '[{"value": {"stringValue": "hunter2"}, "key": "db.password"}, {"value": "x1", "a": {"key": "pwd"}}]',
            '[{"value": {"stringValue": "[SECRET_1]"}, "key": "db.password"}, {"value": "x1", "a": {"key": "pwd"}}]',
        ),
        ("value,key\ntulip,password\n30,timeout", "value,key\n[SECRET_1],password\n30,timeout"),
        ("password,hunter2", "password,[SECRET_1]"),
        ("user;ada;password;hunter2\n", "user;ada;password;[SECRET_1]\n"),
        ("host,db1\npassword,let-me-in\ndob,1990-01-02\n", "host,db1\npassword,[SECRET_1]\ndob,[DATE_OF_BIRTH_1]\n"),
        ("password,count\nabc,3\n", "password,count\n[SECRET_1],3\n"),
        ("Give your name, phone, email\nWell, if you must, do.", None),
    ],
)
def test_only_the_personal_values_change(text, masked):
    assert RULES.screen(text).text == (masked or text)
    assert "".join(piece.text for piece in fed(RULES, [*text])) == (masked or text)


def test_json_inside_json_inside_json():
    def nested(value):
        return json.dumps({"a": json.dumps({"b": json.dumps({"ssn": value, "note": 'é"'})})})

    assert RULES.screen(nested(531482096)).text == nested("[SSN_1]")


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "odd",
    [
        'x,531482096,"a\nb"',
        "x",
        "x,531482096",
        "   ",
        "",
        "CORP\\tom,531482096,c",
        'x,531482096,"open',
        "Lee, Ann,531482096,c",
        "x,email,phone",
        "# a note, in prose",
    ],
)
def test_a_column_is_masked_to_its_end_whatever_odd_row_it_has(odd, separator):
    # A table ends after 50 lines that do not fit, so one separator has more rows than that after the odd one.
    rows = [f"x,{ssn},c" for ssn in SSNS[: 55 if separator == "," else 12]]
    text = "\n".join(["code,ssn,note", *rows[:2], odd, *rows[2:]]).replace(",", separator)
    for masked in (
        RULES.screen(text).text,
        "".join(piece.text for piece in fed(RULES, text.splitlines(keepends=True))),
    ):
        assert ("5364" in masked, "5314" in masked, masked.count(separator)) == (False, False, text.count(separator))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("patient_ssn,salary_2024", "{},48000"),
        ("2024,Employee SSN (required)", "1,{}"),
        ("ssn,Please describe in your own words why it was that you first came to see us. Be brief", "{},no"),
        ('"Social Security\nNumber",n', "{},1"),
        ("ssn", "{}"),
        ("Staff list, exported today\n\nsep=;\nid;socialSecurityNo", "1;{}"),
        ("\ufeffid, ssn, ward", "1, {}, east"),
        (",SSN", "0,{}.0"),
        ("id,note\n1,a\nid,ssn", "1,{}"),
        ("| Who | SSN |\n|---|---|", "| x | {} |"),
    ],
)
def test_a_header_counts_however_it_is_written(header, row):
    masked = RULES.screen("\r\n".join([header, *map(row.format, SSNS)])).text
    assert (masked.startswith(header), "5364" in masked, "[SSN_100]" in masked) == (True, False, True)


@pytest.mark.parametrize(
    ("label", "field"),
    [
        ("customerName", "name"), ("file_name", ""), ("E-Mail Address", "email"), ("ip_address", "ip_address"),
        ("address_line_2", "address"), ("address_type", "technical"), ("DB_PASSWORD", "password"), ("max_tokens", ""),
        ("Driver's licence no.", "id_number"), ("birth_place", ""), ("[EMAIL_1]", ""),
    ],
)  # fmt: skip
def test_what_a_label_announces(label, field):
    assert field_of(label) == field


def test_a_new_value_never_gets_a_mask_that_the_text_or_its_prompt_holds():
    assert RULES.screen("a@example.org, not [EMAIL_1]", "[EMAIL_2] wrote").text == "[EMAIL_3], not [EMAIL_1]"
    released = fed(RULES, ["To a@example.org.\n", "From [EMAIL_1].\n"])
    assert "".join(piece.text for piece in released) == "To [EMAIL_1].\nFrom [EMAIL_2].\n"


def test_a_value_dressed_as_a_mask_is_still_found():
    assert "531482096" not in RULES.screen("[SSN_531482096]").text


def test_a_conversation_restores_its_own_texts_exactly_and_a_reply_as_its_place_requires():
    conversation, text = (
        RULES.conversation(),
        'Dr Ada Byron, or Ms Byron: {"password": "a\\"b", "card": 4111111111111111}',
    )
    masked = conversation.screen(text).text
    assert (masked.count("[NAME_"), conversation.restore(masked)) == (2, text)
    reply = json.dumps({"arguments": json.dumps({"to": "[NAME_1]", "key": "[SECRET_1]", "other": "[NAME_9]"})})
    arguments = json.loads(json.loads(conversation.restore(reply))["arguments"])
    assert arguments == {"to": "Ada Byron", "key": 'a"b', "other": "[NAME_9]"}
    assert RULES.conversation().restore(masked) == masked


def test_a_type_that_is_asked_for_is_found_under_the_key_of_another():
    text = '{"username": "ada@example.org", "tax_id": "531-48-2096", "note": "licence 604-27-8813"}'
    masked = load_gate("rules", types=["email", "ssn"]).screen(text).text
    assert masked == '{"username": "[EMAIL_1]", "tax_id": "[SSN_1]", "note": "licence [SSN_2]"}'


def test_a_value_stays_masked_in_later_turns_and_is_restored_as_one_cell():
    conversation = RULES.conversation()
    conversation.screen("Passport number X1234567, at 14 Elm Road, Leeds LS1 4AB")
    assert conversation.screen("Use X1234567.").text == "Use [ID_NUMBER_1]."
    assert conversation.restore("id,address\n1,[ADDRESS_1]") == 'id,address\n1,"14 Elm Road, Leeds LS1 4AB"'


def test_a_stream_is_restored_too():
    conversation, chunks = (
        RULES.conversation(),
        ["Ring 312-555-0148.\nOr (312) 5", "55 0148, at 22 Acacia Avenue\nLeeds LS6 2AB"],
    )

    async def source():
        for chunk in chunks:
            yield chunk

    async def masked():
        return "".join([piece async for piece in conversation.stream(source())])

    assert conversation.restore(asyncio.run(masked())) == "".join(chunks)
    assert conversation.restore("To [ADDRESS_1]\n[ADDRESS_2].") == "To 22 Acacia Avenue\nLeeds LS6 2AB."
