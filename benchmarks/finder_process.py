"""Runs Presidio, with its defaults, for gates_side_by_side.py. It is run by the Python of Presidio's own environment.

Each line of standard input is a JSON list of texts, and is answered by one with their findings and the seconds taken.
"""

import json
import sys
import time

import tldextract
from presidio_analyzer import AnalyzerEngine

# Its email check would download a list of domain suffixes. The copy in the package serves as well.
tldextract.tldextract.TLD_EXTRACTOR = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
analyzer = AnalyzerEngine()
for line in sys.stdin:
    texts, started = json.loads(line), time.perf_counter()
    results = [analyzer.analyze(text, language="en") for text in texts]
    found = [[[each.entity_type, each.start, each.end] for each in result] for result in results]
    print(json.dumps({"found": found, "seconds": time.perf_counter() - started}), flush=True)
