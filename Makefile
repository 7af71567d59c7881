# Needs only Python 3.11 or later, pip and make. Pass options as `make run ARGS="-P tasks=cars -P jobs=2"`.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
STORE = $${MLFLOW_TRACKING_URI:-sqlite:///mlflow.db}

export MLFLOW_DISABLE_TELEMETRY := true
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: run test test-slow test-all lint docs ui dashboard speed field shapes fairness tuning leaderboard population reproduction setup

run: $(READY)
	@# mlflow run would create the database itself, but not safely against a second run or a kill.
	@test -e mlflow.db -o -n "$$MLFLOW_TRACKING_URI" || $(BIN)/python -c "from mt_bench.tracking.store import open_store; open_store()"
	$(BIN)/mlflow run . --env-manager local $(if $(MLFLOW_EXPERIMENT_NAME)$(MLFLOW_EXPERIMENT_ID),,--experiment-name mt-bench) $(ARGS)

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow and not thorough" $(ARGS)

# These start real processes and servers. Some need PostgreSQL, Chromium or the git history.
test-slow: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile -m "slow and not thorough" $(ARGS)

# With the further seeds and variants that CI has no time for.
test-all: test test-slow
	$(BIN)/pytest -q -n 2 --dist worksteal -m thorough $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A broken link or anchor is a warning, and any warning fails the build.
docs: $(READY)
	rm -rf build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs --doctree-dir build/docs/doctrees . build/docs/html $(ARGS)
	@echo "The site is in build/docs/html/index.html"

ui: $(READY)
	@$(BIN)/python -c "from mt_bench.tracking import describing, store; print('The training runs:', describing.link(store.open_store()))"
	MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false $(BIN)/mlflow ui --backend-store-uri "$(STORE)" --host 127.0.0.1 --workers 1 $(ARGS)

dashboard: $(READY)
	@test -e optuna.db || { echo "There is no optuna.db here yet. Run mt-bench tune, or run --tune, first."; exit 2; }
	$(BIN)/optuna-dashboard sqlite:///optuna.db --host 127.0.0.1 $(ARGS)

speed: .venv/.peers .venv-umnn/.ready
	$(BIN)/python -m benchmarks.speed $(ARGS)

field shapes fairness tuning leaderboard population reproduction: $(READY)
	$(BIN)/python -m benchmarks.reference $@ $(ARGS)

setup: $(READY)

# uv installs several times faster than pip, but ignores pip's settings, so pip installs where they name a mirror.
# Without byte-compiled files, TensorFlow takes twice as long to import.
define install
	if $(BIN)/python -m pip config list | grep -Eq '\.(index-url|no-index|proxy)='; then \
		$(BIN)/python -m pip install -q $(1); \
	else \
		$(BIN)/python -m pip install -q uv && $(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode $(1); \
	fi
endef

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(call install,-e ".[dev]")
	touch $@

.venv/.peers: $(READY)
	$(call install,-e ".[peers]")
	touch $@

# The UMNN package needs PyTorch, so it gets an environment of its own.
.venv-umnn/.ready:
	test -x .venv-umnn/bin/python || $(PYTHON) -m venv .venv-umnn
	.venv-umnn/bin/python -m pip install -q torch==2.13.0 UMNN==1.71 numpy
	touch $@
