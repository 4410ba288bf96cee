PYTHON ?= python3
BIN := .venv/bin
FOLDERS := schemas models transforms pipeline
INSTALL := $(BIN)/python -m uv pip install --quiet --system-certs --python $(BIN)/python

.PHONY: demo test test-cluster lint kafka bench bench-wide model

demo: .venv/has-swathmap
	$(BIN)/swathmap demo

test: .venv/has-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-cluster: .venv/has-dev
	$(BIN)/pytest -m cluster

# mypy needs the four folders under one named swathmap, as they are once installed.
lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .cache/mypy-root/swathmap
	for folder in $(FOLDERS); do ln -sfn ../../../$$folder .cache/mypy-root/swathmap/$$folder; done
	$(BIN)/mypy $(FOLDERS:%=-p swathmap.%)

kafka:
	$(PYTHON) deploy/kafka/broker.py

bench: .venv/has-dev .venv/has-train
	$(BIN)/python -m benchmarks.speed

bench-wide: .venv/has-dev
	$(BIN)/python -m benchmarks.speed_wide

model: .venv/has-train
	$(BIN)/python -m swathmap.pipeline.rebuild

.venv/has-uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	touch $@

.venv/has-swathmap: pyproject.toml setup.py .venv/has-uv
	$(INSTALL) --editable .
	touch $@

.venv/has-%: pyproject.toml setup.py .venv/has-uv
	$(INSTALL) --editable '.[$*]'
	touch $@
