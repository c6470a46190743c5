"""Serves one gate, or Presidio with its defaults, for peers.py. Presidio is run by the Python of its own environment.

Each line of standard input is a JSON list of texts, and is answered by one with their findings and what they cost.
With --separately after its name, a gate screens each text in a conversation of its own, and not all in one batch.
"""

import json
import resource
import sys
import time
from pathlib import Path

if sys.argv[1] == "Presidio":
    import tldextract
    from presidio_analyzer import AnalyzerEngine

    # Its email check would download a list of domain suffixes. The copy in the package serves as well.
    tldextract.tldextract.TLD_EXTRACTOR = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    analyzer = AnalyzerEngine()

    def find(texts):
        results = (analyzer.analyze(text, language="en") for text in texts)
        return [[[each.entity_type, each.start, each.end] for each in result] for result in results]

else:
    from gates import load_gate

    gate = load_gate(sys.argv[1])

    def find(texts):
        if "--separately" in sys.argv[2:]:
            results = [gate.conversation().screen(text) for text in texts]
        else:
            results = gate.screen_all(texts)
        errors = [result.error for result in results if result.error]
        assert not errors, errors[0]
        return [[[each.type, each.start, each.end] for each in result.findings] for result in results]


# Both compile their patterns on first use, which is a cost of starting and not of each kilobyte.
with (Path(__file__).parents[2] / "tests" / "gates" / "cases.jsonl").open(encoding="utf-8") as cases:
    warm_up = [json.loads(line)["text"][:300] for line in cases]
if sys.argv[1].startswith("classifier"):
    # A classifier has no patterns, and a large one would take a minute over all the cases.
    warm_up = warm_up[:3]
find(warm_up)
for line in sys.stdin:
    started = time.process_time()
    found, peak = find(json.loads(line)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({"found": found, "seconds": time.process_time() - started, "peak_kb": peak}), flush=True)
