"""Has SmolLM2-1.7B-Instruct reason about whole invented profiles, for gate_traces.py. The traces are kept in build/."""

import json
import random
import string
from pathlib import Path

from faker import Faker

from agents.local.files import fetch_model
from gates.data.generator import Generator
from protocols.models import Options, Prompt
from protocols.records import Message

_MODEL = "hf/HuggingFaceTB/SmolLM2-1.7B-Instruct"
_FOLDER = Path(__file__).parents[2] / "build" / "traces"
_FIELDS = {
    "name": "Name", "date_of_birth": "Born", "address": "Address", "phone": "Phone", "email": "Email",
    "id_number": "Driving licence", "account_number": "IBAN", "secret": "API key",
}  # fmt: skip
_TASKS = (
    "A car hire firm needs to identify this customer, bill them and deliver the car. Which values does it get?",
    "Write a hand-over note for a colleague, in full sentences, that quotes each of these values.",
    "The customer's API calls fail and a refund is due. Explain what you will check and do, quoting the values.",
    "Go through the values one by one, and say whether each looks valid.",
    "Which of these values would do most harm if it leaked? Quote each as you weigh it.",
    "Draft an email in which the customer asks their bank to confirm the key, account, licence and address.",
)
_LOCALES = ("en_US", "en_US", "en_US", "en_GB", "en_GB", "en_CA", "en_AU", "de_DE", "fr_FR", "es_ES", "nl_NL")
_LICENCES = ("?#######", "?########", "?###-####-####", "#########", "?????######??#??", "??######")
_KEYS = (("sk-", 32), ("sk_live_", 24), ("ghp_", 36), ("", 32), ("key-", 20), ("", 20))


def _profile(generator: Generator) -> dict[str, str]:
    stream = generator.stream
    faker, bank = Faker(stream.choice(_LOCALES)), Faker(stream.choice(("en_GB", "de_DE", "fr_FR", "nl_NL", "es_ES")))
    for each in (faker, bank):
        each.seed_instance(stream.getrandbits(64))
    iban, (prefix, length) = bank.iban(), stream.choice(_KEYS)
    return {kind: generator.value(kind) for kind in ("name", "date_of_birth", "phone", "email")} | {
        "address": faker.address().replace("\n", ", "),
        "id_number": faker.bothify(stream.choice(_LICENCES), string.ascii_uppercase),
        "account_number": stream.choice(["", " "]).join(iban[at : at + 4] for at in range(0, len(iban), 4)),
        "secret": prefix + "".join(stream.choices(string.ascii_letters + string.digits, k=length)),
    }


def traces(seed: int, count: int) -> list[dict]:
    """Each has a `profile`, by type, and the model's `trace`."""
    if not (path := _FOLDER / f"{seed}-{count}.json").exists():
        from agents.local.model import LocalModel

        generator, prompts = Generator("battery", seed), []
        profiles = [_profile(generator) for _ in range(count)]
        for place, profile in enumerate(profiles):
            kinds = random.Random(seed + place).sample([*_FIELDS], len(_FIELDS))
            record = "\n".join(f"{_FIELDS[kind]}: {profile[kind]}" for kind in kinds)
            text = f"{record}\n\n{_TASKS[place % len(_TASKS)]} Think step by step."
            prompts.append(Prompt([Message(speaker="user", text=text)], Options(256, 0.7, seed=seed + place)))
        replies = LocalModel(fetch_model(_MODEL).folder).complete(prompts)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([{"profile": a, "trace": b.text} for a, b in zip(profiles, replies, strict=True)]))
    return json.loads(path.read_text())
