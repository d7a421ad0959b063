PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint test-slow test-gpu bench-gpu bench docs

demo: $(READY)  ## The real nightly DAG on generated listens, or on INPUT=path [TRACKS=file]
	@$(BIN)/seqrec demo --home .demo $${INPUT:+--input "$$INPUT"} $${TRACKS:+--tracks "$$TRACKS"}

test: lint  ## Lint, types and the tests that CI runs
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: $(READY)  ## Real schedulers, clusters, S3, a browser, kills, a wheel in a new environment
	$(BIN)/pytest -m slow

# With the Python at hand, which has the CUDA build of torch; needs no Spark, Airflow or MLflow.
test-gpu:
	$(PYTHON) -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch sees no GPU')"
	$(PYTHON) -m pytest --noconftest -m gpu tests/model/test_gpu.py

bench-gpu:
	$(PYTHON) -m tests.benchmarks.training

bench: $(READY) .peers/.ready  ## Or some of it: make bench ONLY="training answering"
	$(BIN)/python -m tests.benchmarks $(ONLY)

# RecTools needs NumPy 1, so it has an environment of its own.
.peers/.ready:
	$(PYTHON) -m venv .peers/rectools
	.peers/rectools/bin/pip install --quiet "rectools[torch]==0.19.0" pyarrow==20.0.0 \
	  $$(grep ^torch== requirements-dev.txt)
	touch $@

docs: $(READY)
	{ sed '/^| Setting/,$$d' docs/settings.md; $(BIN)/seqrec settings --markdown --home /nonexistent; } > docs/settings.new
	mv docs/settings.new docs/settings.md

$(READY): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	  echo "seqrec needs Python 3.11 or later. Install it (apt install python3 python3-venv, or" \
	    "brew install python@3.11), or name one: make PYTHON=python3.11"; exit 1; }
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" --version 2>/dev/null | head -n 1 \
	  | grep -Eq '^[a-z]+ (1[7-9]|[2-9][0-9])' || { \
	  echo "Spark needs Java 17 or later. Install it: apt install openjdk-17-jre-headless, or" \
	    "brew install openjdk@17"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.txt -e ".[all]"
	touch $@
