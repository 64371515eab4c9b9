PYTHON ?= python3
UV := .uv/bin/uv
BIN := .venv/bin
FLINK := build/flink

.PHONY: setup demo test fault-test manual-test lint benchmarks flink-up flink-down flink-test

# The references that tests compare with, PyTorch among them, are installed only by `make test`.
setup: $(UV)
	$(UV) sync --locked --inexact --no-dev

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet "uv>=0.14,<0.15"

demo: setup
	rm -rf build/demo
	$(BIN)/tokenmill preprocess examples/tickets.csv --output build/demo/data \
		--tokenizer google/bert_uncased_L-2_H-128_A-2 --valid-fraction 0.2
	$(BIN)/tokenmill train build/demo/data --output build/demo/model \
		--epochs 10 --batch-size 16 --learning-rate 5e-4
	echo "The courier never brought my box" | $(BIN)/tokenmill predict build/demo/model

test: $(UV)
	$(UV) sync --locked --inexact
	$(BIN)/pytest --numprocesses 2 --dist loadfile

fault-test: $(UV)
	$(UV) sync --locked --inexact
	$(BIN)/pytest -m faults

manual-test: $(UV)
	$(UV) sync --locked --inexact
	$(BIN)/pytest -m manual --numprocesses 2 tests/test_manual.py

# mypy and import-linter read the source through links, laid out as it is installed.
lint: $(UV)
	$(UV) sync --locked --inexact
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/shellcheck .ci/run deploy/dataflow/template.sh
	$(BIN)/hadolint deploy/Dockerfile
	$(BIN)/kubernetes-validate --strict --quiet deploy/kubernetes/*.yaml
	rm -rf build/installed && mkdir -p build/installed/tokenmill
	for path in tokenmill/*.py io transforms beam_jobs trainer; do \
		cp -rs $(CURDIR)/$$path build/installed/tokenmill/; done
	cd build/installed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p tokenmill
	cd build/installed && ../../$(BIN)/lint-imports --no-cache --config ../../pyproject.toml

benchmarks: $(UV)
	$(UV) sync --locked --inexact --group bench
	$(BIN)/python benchmarks/preprocess.py
	$(BIN)/python benchmarks/wide.py
	$(BIN)/python benchmarks/train.py
	$(BIN)/python benchmarks/vocabulary.py
	$(BIN)/python benchmarks/predict.py
	$(BIN)/python benchmarks/limits.py

# The workers get an environment of their own, which holds the built wheel and not the checkout.
flink-up: flink-down $(UV) $(FLINK)/dist/pyflink $(FLINK)/maven/job-server.jar
	rm -rf $(FLINK)/run build/lib
	UV_PROJECT_ENVIRONMENT=$(FLINK)/venv $(UV) sync --quiet --locked --no-dev --no-editable \
		--reinstall-package tokenmill
	@$(PYTHON) scripts/flink_cluster.py up

flink-down:
	$(PYTHON) scripts/flink_cluster.py down

flink-test: $(UV)
	$(UV) sync --locked --inexact
	$(BIN)/pytest -m flink tests/test_flink.py

$(FLINK)/dist/pyflink: | $(UV)
	$(UV) pip install --quiet --python .uv --no-deps --target $(FLINK)/dist apache-flink-libraries==1.20.3

$(FLINK)/maven/job-server.jar: deploy/flink/pom.xml
	mvn --batch-mode --quiet --file $< package
