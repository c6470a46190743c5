"""Presidio's analyzer and anonymizer behind the two routes that LiteLLM calls. It runs in build/presidio."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tldextract
from presidio_analyzer import AnalyzerEngine
from presidio_anonymizer import AnonymizerEngine, RecognizerResult

# Its default fetches a list of domains from the internet.
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())
_ANALYZER, _ANONYMIZER = AnalyzerEngine(), AnonymizerEngine()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        self._reply("{}")

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.endswith("analyze"):
            self._reply(json.dumps([each.to_dict() for each in _ANALYZER.analyze(body["text"], "en")]))
        else:
            found = [RecognizerResult.from_json(each) for each in body["analyzer_results"]]
            self._reply(_ANONYMIZER.anonymize(body["text"], found).to_json())

    def _reply(self, text: str) -> None:
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data := text.encode())))
        self.end_headers()
        self.wfile.write(data)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[-1])), _Handler).serve_forever()
