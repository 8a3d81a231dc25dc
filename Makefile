PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
LINTERS := .venv/linters

.PHONY: demo test test-fast test-long test-trees lint docs tools packages toolchains

# The example has faults, so exit code 1 is the one that is wanted.
demo: $(READY)
	$(BIN)/everybuild check examples/blur --depth exact; test $$? -eq 1

test: tools
	PATH="$$PATH:$(CURDIR)/$(LINTERS)/bin" $(BIN)/pytest -n auto --dist worksteal -m 'not long' $(ARGS)

# The slowest tests. With them, CI would take more than 25 minutes on two cores.
test-long: tools
	$(BIN)/pytest -n auto --dist worksteal -m long $(ARGS)

test-fast: $(READY)
	$(BIN)/pytest -n auto -m 'not tools and not long' $(ARGS)

# HIP 6.4 and CUDA 11.8, a download of about 400 MB that CI does without.
test-trees: $(READY)
	$(BIN)/python tests/trees/install.py .venv/trees
	$(BIN)/pytest tests/trees $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python docs/write_rules.py
	$(BIN)/python docs/write_migrations.py
	$(BIN)/python docs/write_schemas.py

tools: packages toolchains .venv/.torch $(LINTERS)

# The tests use the real tools. These come from the distribution.
packages:
	@for tool in hipcc g++ git autoconf automake libtoolize pkg-config ccache openssl chromium npm; do \
	  command -v $$tool >/dev/null || lacking="$$lacking $${tool%ize}"; done; \
	test -z "$$lacking" || { \
	  sudo=$$(test "$$(id -u)" -eq 0 || echo sudo); \
	  $$sudo apt-get update && $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y $$lacking; }

toolchains: $(READY)
	$(BIN)/everybuild toolchains install cuda-12.0 cuda-12.2 cuda-13.0 gcc-15 lld mold cmake ninja meson fmt mpi nccl </dev/null

# Only the modules that a setup.py needs are compiled to bytecode.
.venv/.torch: $(READY)
	$(BIN)/pip install --quiet --no-compile torch==2.13.0
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/python -W ignore -c 'import torch.utils.cpp_extension'
	touch $@

$(LINTERS): | $(READY)
	$(BIN)/python tests/install_linters.py $@

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
