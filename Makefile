PYTHON ?= python3
BIN := .venv/bin
WITHOUT_SPARK := tests/store/test_local.py tests/store/test_s3.py tests/engines/test_loops.py tests/report/browser

.PHONY: demo demo-spark test test-local test-spark lint platforms platforms-local platforms-spark bench bench-long

demo: .venv/.report
	$(BIN)/sparkeval run conf/binary.yaml

# The same job. A table this small would stay on the driver, so it asks for Spark's SQL scanner.
demo-spark: .venv/.local
	PATH="$(abspath $(BIN)):$$PATH" spark-submit --master "local[*]" --conf spark.log.level=WARN \
		jobs/evaluate.py run conf/binary.yaml --set scanner=sql

# Its two halves share the cores.
test: .venv/.dev
	$(MAKE) -j 2 test-local test-spark

test-local: .venv/.dev
	$(BIN)/pytest -q -m "not spark and not platform"

test-spark: .venv/.dev
	$(BIN)/pytest -q -m "spark and not platform"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Real spark-submit, executor processes, S3, kills, installs and browsers.
platforms: .venv/.dev
	$(MAKE) -j 2 platforms-local platforms-spark

platforms-local: .venv/.dev
	$(BIN)/pytest -q -m platform $(WITHOUT_SPARK)

platforms-spark: .venv/.dev
	$(BIN)/pytest -q -m platform $(addprefix --ignore=,$(WITHOUT_SPARK))

bench: .venv/.local .venv/.bench
	$(BIN)/python -m benchmarks $(CASES)

bench-long: .venv/.local .venv/.bench
	$(BIN)/python -m benchmarks all
	$(BIN)/python -m benchmarks.growth

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/.%
.venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
