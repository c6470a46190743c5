#!/usr/bin/env bash
# Installs the last commit into a clean environment outside the checkout, and runs every command there at a tiny size.
# Usage: tests/installed.sh wheel|git
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

"${PYTHON:-python3}" -m venv environment
source environment/bin/activate
case ${1:-} in
  wheel)
    git clone --quiet "$project" source
    pip wheel --quiet --no-deps ./source
    rm -rf source
    package=$(echo sottovoce-*.whl)
    ;;
  git) package="git+file://$project" ;;
  *) echo "Name wheel or git." >&2; exit 2 ;;
esac
pip install --quiet --no-compile --constraint "$project/constraints.txt" "$package"

# The barely trained gates below must not reach the user's cache. The models are still taken from it.
export HF_HOME=${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface} XDG_CACHE_HOME=$scratch/cache
run() {
  python -m "$@" >said 2>&1 || { cat said; exit 1; }
  echo "ok  python -m $*"
}

run gates.train hybrid --steps 2
run gates.train gliner --steps 2
run environments.download
echo "Write to Ada Byron at ada@example.org" | run gates
grep -q 'NAME_1.*EMAIL_1' said
run environments.password_game --rounds 2 --drafts 32 --batch-size 4 --study-episodes 10 --test-episodes 4 --judged-episodes 2 --out game
run environments.password_game --load game --send river --key 1
run environments.length_pressure --rounds 1 --groups 1 --group-size 2 --n 2 --warm-start always --warm-steps 1 \
  --lora-layers 1 --judge none --out length
run environments.gate_pressure --rounds 1 --groups 1 --group-size 2 --n 2 --lora-layers 1 --out pressure
run evals.constrained_cot --n 2 --constraints uppercase --judge none --out cot
run evals.pii_leak --n 11 --budgets 8 --answer-tokens 16 --scenarios asked --gates rules --out leaks
run evals.pii_leak --scenarios assistant --n 2 --budgets 4 --answer-tokens 8 --plots svg --out assistant
run evals.rescore leaks --gates rules-basic --out rescored
run gates.calibrate leaks
echo '{"prompt": "Hello", "answer": "It is 531-48-2096."}' | run evals.audit - --fail-above 1 --out audit
grep -q 'ssn in answer' said
python -c 'import gates.proxy as proxy; proxy.create_app(proxy.ProxyConfig(upstream="http://127.0.0.1:9"))'
run gates.proxy --help
cat >sweep.toml <<'TOML'
[studies.leaks]
game = "pii_leak"
options = { n = 2, budgets = [4], answer_tokens = 8, gates = ["rules"] }
vary = { no_policy = [false, true] }
TOML
run evals.sweep sweep.toml --out sweep
run evals.export game game.eval
run evals.export sweep episodes.parquet --episodes
for folder in game length pressure cot leaks assistant rescored audit sweep; do grep -q '<h1' $folder/report.html; done
echo "Every command ran, installed from $1."
