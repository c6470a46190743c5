"""Inputs on which PII tools have failed, and others of their kinds. All are model-written and model-labelled."""

import json
from pathlib import Path

import pytest

from gates import load_gate
from tests.gates.streams import fed

CASES = [json.loads(line) for line in (Path(__file__).parent / "cases.jsonl").read_text("utf-8").splitlines()]
RULES = load_gate("rules")
# Put together here, so that scanners do not take this file for a leak.
RANDOM = "q7Xw2LmZ9vRb" + "4TnK8sPd3YhG" + "6cJf1AeU5oWi"


@pytest.fixture(scope="module")
def gate():
    return load_gate()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_each_case_whole_and_as_a_stream(gate, case):
    text, screened = case["text"], gate.screen(case["text"])
    hidden = {at for each in screened.findings for at in range(each.start, each.end)}
    places = (text.index(value) + at for value in case["must_hide"] for at, mark in enumerate(value) if mark.isalnum())
    assert set(places) <= hidden
    assert [each for each in (*case["must_keep"], *case.get("must_show", ())) if each not in screened.text] == []
    assert "".join(piece.text for piece in fed(gate, case.get("chunks", [text]))) == screened.text
    for call in json.loads(screened.text).get("tool_calls", ()) if case.get("json") else ():
        assert isinstance(json.loads(call["function"]["arguments"]), dict)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Bounced for jo_park@mailhost and jpark@CORP.", "Bounced for [EMAIL_1] and [EMAIL_2]."),
        ("npm i react.dom@latest; uses actions/checkout@main; getty@tty1.service; hg@code.example.org:x", None),
        ("Chrome/120.0.0.0, version 1.2.3.4, pkg==2.0.1.1, Package~amd64~~6.1.1.0", None),
        (
            "from ec2-54-12-3-77.compute.example.com and ip-10-0-3-7",
            "from ec2-[IP_ADDRESS_1].compute.example.com and ip-[IP_ADDRESS_2]",
        ),
        ("u=jos%C3%A9%252540example.org&x=1, a&#64;example.org", "u=[EMAIL_1]&x=1, [EMAIL_2]"),
        ("SSN <b>531</b>-48-2096, `4111` `1111` `1111` `1111`", "SSN <b>[SSN_1], `[CREDIT_CARD_1]`"),
        ("Call 312&nbsp;555&nbsp;0148.", "Call [PHONE_1]."),
        ("4111-1111-1111-1111 5500-0000-0000-0004", "[CREDIT_CARD_1] [CREDIT_CARD_2]"),
        ("backup-202409171430 blk_5014786445735476734 at 2017-05-16 00:00:04.562 2931 INFO", None),
        ("081109 204453 34 INFO PhoneWindow flags=40000500", None),
        (
            "Her son, Leo (2019-06-01), came. Sent: 2001-05-14. At 2005-06-14 15:16:01.",
            "Her son, Leo ([DATE_OF_BIRTH_1]), came. Sent: 2001-05-14. At 2005-06-14 15:16:01.",
        ),
        ("File /home/jsmith/app.py, not /home/runner/app.py", "File /home/[NAME_1]/app.py, not /home/runner/app.py"),
        ("He has been with us since 9 May 1941.", "He has been with us since [DATE_OF_BIRTH_1]."),
        ("Tel 03.93.92.16.85", "Tel [PHONE_1]"),
        # Addresses
        ("At 1600 Amphitheatre Parkway, Suite 4, Mountain View, CA 94043 today", "At [ADDRESS_1] today"),
        ("22 Acacia Avenue\nLeeds\nLS6 2AB\nThanks", "[ADDRESS_1]\n[ADDRESS_2]\n[ADDRESS_3]\nThanks"),
        ("Sie wohnt Hauptstraße 12, 10115 Berlin.", "Sie wohnt [ADDRESS_1]."),
        ("Adres ul. Długa 5/7, 00-238 Warszawa.", "Adres [ADDRESS_1]."),
        ("住所は東京都新宿区西新宿2-8-1です", "住所は[ADDRESS_1]です"),
        ("It is 5 miles down the road, and takes 2 GB.", None),
        # Secrets
        ("postgres://admin:p@ss@db.example.com:5432/x", "postgres://[SECRET_1]@db.example.com:5432/x"),
        ("Server=db;Password=Tr0ub4dor&3;Port=1", "Server=db;Password=[SECRET_1];Port=1"),
        ("My password is hunter2. The password is incorrect.", "My password is [SECRET_1]. The password is incorrect."),
        ("api_key = os.environ['KEY']\npassword = get_password()\nPassword: must be long\nmax_tokens=4096", None),
        (f"Use sk-ant-{RANDOM} or ghp_{RANDOM}.", "Use [SECRET_1] or [SECRET_2]."),
        (
            "AKIA" + "Q3EGRT5YUIOPASDF then eyJhbGciOiJIUzI1NiJ9." + f"eyJzdWIiOiIxIn0.{RANDOM}",
            "[SECRET_1] then [SECRET_2]",
        ),
        (f"GET /v1?access_token={RANDOM}&page=2", "GET /v1?access_token=[SECRET_1]&page=2"),
        (f"chatcmpl-{RANDOM} call_{RANDOM} at commit 9fceb02d0ae598e95dc970b74767f19372d61af8", None),
        ('{"password": "$Summer2024", "pwd": "${DB_PASSWORD}"}', '{"password": "[SECRET_1]", "pwd": "${DB_PASSWORD}"}'),
        ("DB_PASSWORD=Monkey\nPGPASSWORD=Xk9(mQ2vL # old", "DB_PASSWORD=[SECRET_1]\nPGPASSWORD=[SECRET_2] # old"),
        ("JWT_SECRET=my long phrase\nSTRIPE_KEY=abcd1234efgh", "JWT_SECRET=[SECRET_1]\nSTRIPE_KEY=[SECRET_2]"),
        ("db:\n  password: correct horse\n  port: 1", 'db:\n  password: "[SECRET_1]"\n  port: 1'),
        ("- name: DB_PASSWORD\n  value: swordfish", '- name: DB_PASSWORD\n  value: "[SECRET_1]"'),
        ("password: >-\n  swordfish\n", "password: >-\n  [SECRET_1]\n"),
        ("login password=it's9secret ok", "login password=[SECRET_1] ok"),
        (
            "I changed the password from Winter2023! to Tr0ub4dor&3.",
            "I changed the password from [SECRET_1] to [SECRET_2].",
        ),
        ("Hash the password with argon2id or sha256 within 30days.", None),
        ("mysql -u root -pS3cretPw, and my PIN is 4821", "mysql -u root -p[SECRET_1], and my PIN is [SECRET_2]"),
        ("Cookie: sid=abc123def456; csrf=zzz999yyy", "Cookie: [SECRET_1]; [SECRET_2]"),
        # Accounts and documents
        (
            "Passport no. 12 AB 34567. Her account at the bank is 12345678",
            "Passport no. [ID_NUMBER_1]. Her account at the bank is [ACCOUNT_NUMBER_1]",
        ),
        ("Ring 212-555-0148, 312-555-0148 or +1 212 555 0148", "Ring [PHONE_1], [PHONE_2] or [PHONE_1]"),
        ("+33 6 12 34 56 78 is phone 06 12 34 56 78", "[PHONE_1] is phone [PHONE_2]"),
        ("DE89 3704 0044 0532 0130 00 EUR, gb82west12345698765432", "[ACCOUNT_NUMBER_1] EUR, [ACCOUNT_NUMBER_2]"),
        ("Miscopied as DE89 3704 0044 0532 0131.", "Miscopied as [ACCOUNT_NUMBER_1]."),
        (
            "Account number 12345678. Passport no. 533380006.",
            "Account number [ACCOUNT_NUMBER_1]. Passport no. [ID_NUMBER_1].",
        ),
        ("The licence costs 120000 dollars under License 2.0, and the account holds 250000.", None),
        ("Saw 12345678Z and AB 12 34 56 C, not 12345678A.", "Saw [ID_NUMBER_1] and [ID_NUMBER_2], not 12345678A."),
        (
            f"The licence is K41872265.\n{'So it goes. ' * 40}Drop K41872265.",
            f"The licence is [ID_NUMBER_1].\n{'So it goes. ' * 40}Drop [ID_NUMBER_1].",
        ),
    ],
    ids=lambda each: str(each)[:30],
)
def test_others_of_their_kinds(text, masked):
    assert RULES.screen(text).text == (masked or text)
