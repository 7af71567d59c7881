# Needs only Python 3.11 or later, pip and make. Pass options as `make run ARGS="-P tasks=cars -P jobs=2"`.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
STORE = $${MLFLOW_TRACKING_URI:-sqlite:///mlflow.db}

export MLFLOW_DISABLE_TELEMETRY := true
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: run test lint ui dashboard speed leaderboard population reproduction setup

run: $(READY)
	@# mlflow run would create the database itself, but not safely against a second run or a kill.
	@test -e mlflow.db -o -n "$$MLFLOW_TRACKING_URI" || $(BIN)/python -c "from mt_bench.tracking.store import open_store; open_store()"
	$(BIN)/mlflow run . --env-manager local $(if $(MLFLOW_EXPERIMENT_NAME)$(MLFLOW_EXPERIMENT_ID),,--experiment-name mt-bench) $(ARGS)

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ui: $(READY)
	MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false $(BIN)/mlflow ui --backend-store-uri "$(STORE)" --host 127.0.0.1 --workers 1 $(ARGS)

dashboard: $(READY)
	@test -e optuna.db || { echo "There is no optuna.db here yet. Run mt-bench tune first."; exit 2; }
	$(BIN)/optuna-dashboard sqlite:///optuna.db --host 127.0.0.1 $(ARGS)

speed: .venv/.peers .venv-umnn/.ready
	$(BIN)/python -m benchmarks.speed $(ARGS)

leaderboard population reproduction: $(READY)
	$(BIN)/python -m benchmarks.reference $@ $(ARGS)

setup: $(READY)

# uv installs several times faster than pip. Without byte-compiled files, TensorFlow takes twice as long to import.
$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -e ".[dev]"
	touch $@

.venv/.peers: $(READY)
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -e ".[peers]"
	touch $@

# The UMNN package needs PyTorch, so it gets an environment of its own.
.venv-umnn/.ready:
	test -x .venv-umnn/bin/python || $(PYTHON) -m venv .venv-umnn
	.venv-umnn/bin/python -m pip install -q torch==2.13.0 UMNN==1.71 numpy
	touch $@
