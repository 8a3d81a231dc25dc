PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint docs hip

# The example has faults, so exit code 1 is the one that is wanted.
demo: $(READY)
	$(BIN)/everybuild check examples/blur --depth exact; test $$? -eq 1

test: $(READY) hip
	$(BIN)/everybuild toolchains install cuda-12.0 cuda-12.2 cuda-13.0 lld mold cmake ninja </dev/null
	$(BIN)/pytest -n auto $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python docs/write_rules.py

# The tests need a real hipcc, which conda-forge does not supply.
hip:
	@for tool in hipcc git make autoconf automake libtoolize; do command -v $$tool >/dev/null || lacking=1; done; \
	test -z "$$lacking" || { \
	  sudo=$$(test "$$(id -u)" -eq 0 || echo sudo); \
	  $$sudo apt-get update && $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y \
	    hipcc g++ git autoconf automake libtool; }

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
