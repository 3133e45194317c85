PYTHON ?= python3
BIN := .venv/bin
BIOME := npx --yes @biomejs/biome@2.6.11
CATALOGUES := $(patsubst %.po,%.mo,$(wildcard reportgen/locale/*/LC_MESSAGES/*.po))
AXE := .venv/node_modules/axe-core/axe.min.js

.PHONY: demo test accuracy frameworks bench check format manual browser

demo: .venv/product
	$(BIN)/reportgen demo -o demo

test: .venv/tools $(CATALOGUES) browser $(if $(shell command -v npm),$(AXE))
	$(BIN)/pytest -n auto --dist worksteal

accuracy: .venv/product
	$(BIN)/pip install --quiet --constraint constraints.txt torch
	jobs=$$(mktemp -d) && trap 'rm -rf "$$jobs"' EXIT \
		&& $(BIN)/python -m benchmarks.accuracy.record "$$jobs" \
		&& $(BIN)/python -m benchmarks.accuracy.real "$$jobs" \
		&& $(BIN)/python -m benchmarks.accuracy.record_schedules "$$jobs" \
		&& $(BIN)/python -m benchmarks.accuracy.schedules real "$$jobs"
	$(BIN)/python -m benchmarks.accuracy.schedules simulated
	$(BIN)/python -m benchmarks.accuracy.simulated
	$(BIN)/python -m benchmarks.accuracy.quick
	$(BIN)/python -m benchmarks.accuracy.gate
	$(BIN)/python -m benchmarks.accuracy.gradients
	$(BIN)/python -m benchmarks.accuracy.snippets
	$(BIN)/python -m benchmarks.accuracy.fixes
	$(BIN)/python -m benchmarks.accuracy.misfits
	$(BIN)/python -m benchmarks.accuracy.cpu_fixes
	$(BIN)/python -m benchmarks.accuracy.overhead

# The jobs run in an environment of their own, which lacks reportgen.
frameworks: .venv/tools .venv/frameworks/installed $(CATALOGUES)
	JOB_ENVIRONMENT=.venv/frameworks $(BIN)/pytest frameworks -s

bench: .venv/tools browser
	$(BIN)/python -m compileall -q reportgen .venv/lib || true
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.timeline
	$(BIN)/python -m benchmarks.many_small
	$(BIN)/python -m benchmarks.serving_steps
	$(BIN)/python -m benchmarks.large_trace
	$(BIN)/python -m benchmarks.portal

check: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings .

format: .venv/tools
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIOME) check --write .
	$(BIN)/python site/reference.py
	$(BIN)/python catalogues.py

manual: .venv/tools
	$(BIN)/mkdocs build --strict --config-file site/mkdocs.yml

# The browser tests use the system's Chromium, or else Playwright's own.
browser: .venv/tools
	@command -v chromium-headless-shell || command -v chromium || command -v chromium-browser \
		|| command -v google-chrome || $(BIN)/playwright install chromium

%.mo: %.po | .venv/tools
	$(BIN)/python -c "import catalogues; catalogues.compile_all()"

# The accessibility tests are skipped without it.
$(AXE): | .venv/tools
	npm install --prefix .venv --no-save --no-audit --no-fund axe-core@4.14.1

.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/tools: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch .venv/product $@

.venv/frameworks/installed: constraints.txt | .venv/tools
	$(PYTHON) -m venv .venv/frameworks
	.venv/frameworks/bin/pip install --quiet --constraint constraints.txt torch transformers accelerate lightning
	touch $@
