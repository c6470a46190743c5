"""Makes a file's generations through Inspect's hf provider, and prints the replies. It runs with build/inspect.

Usage: python benchmarks/support/inspect_peer.py MODEL_FOLDER CALLS.json BATCH_SIZE
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, get_model

# The prompts are already rendered, with the start of the reply that the battery gives.
_AS_IT_IS = "{{ messages[0]['content'] }}"


def _main(folder: str, calls: list[dict[str, object]], batch_size: int) -> None:
    model = get_model("hf/local", model_path=folder, dtype="float32", do_sample=False, chat_template=_AS_IT_IS)
    # A batch takes its limits from one of its requests, so each kind is a task. Like lengths spare it padding.
    ordered = sorted(enumerate(calls), key=lambda each: (each[1]["max_tokens"], each[1]["stop"], len(each[1]["text"])))
    replies = {}
    for (tokens, stop), group in itertools.groupby(ordered, lambda each: (each[1]["max_tokens"], each[1]["stop"])):
        config = GenerateConfig(max_tokens=tokens, stop_seqs=stop or None, max_connections=batch_size)
        task = Task([Sample(call["text"], id=place + 1) for place, call in group], config=config)
        with tempfile.TemporaryDirectory() as logs:
            (log,) = eval(task, model, log_dir=logs, display="none", ctl_server=False)
            if log.error:
                sys.exit(log.error.message)
            replies |= {sample.id: sample.output.completion for sample in log.samples}
    print(json.dumps([replies[place] for place in sorted(replies)]))


if __name__ == "__main__":
    _main(sys.argv[1], json.loads(Path(sys.argv[2]).read_bytes()), int(sys.argv[3]))
