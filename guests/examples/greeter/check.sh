#!/bin/sh
# Runs the tests, ruff and mypy.
set -eu
cd "$(dirname "$0")"

[ -x .venv/bin/pip ] || python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check -r requirements.txt -r requirements-dev.txt
rm -rf build/bindings
.venv/bin/componentize-py --wit-path wit --world plugin bindings build/bindings

PYTHONPATH=src .venv/bin/python -m unittest discover tests
.venv/bin/ruff check src tests
.venv/bin/ruff format --check src tests
.venv/bin/mypy
