#!/bin/sh
# Makes build/greeter.wasm.
set -eu
cd "$(dirname "$0")"

[ -x .venv/bin/pip ] || python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
mkdir -p build
.venv/bin/componentize-py --wit-path wit --world plugin componentize --python-path src app -o build/greeter.wasm
