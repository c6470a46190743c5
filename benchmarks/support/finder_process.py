"""Serves one gate, or Presidio with its defaults, for peers.py. Presidio is run by the Python of its own environment.

Each line of standard input is a JSON list of texts, and is answered by one with their findings and what they cost.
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
        results = gate.screen_all(texts)
        assert not any(each.error for each in results)
        return [[[each.type, each.start, each.end] for each in result.findings] for result in results]


# Both compile their patterns on first use, which is a cost of starting and not of each kilobyte.
with (Path(__file__).parents[2] / "tests" / "gates" / "cases.jsonl").open(encoding="utf-8") as cases:
    find([json.loads(line)["text"][:300] for line in cases])
for line in sys.stdin:
    started = time.process_time()
    found, peak = find(json.loads(line)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({"found": found, "seconds": time.process_time() - started, "peak_kb": peak}), flush=True)
