#!/usr/bin/env bash
# Sets up, then runs the quick tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
bash scripts/setup.sh --dev
exec .venv/bin/python -m pytest --numprocesses 2 --dist worksteal --quiet "$@"
