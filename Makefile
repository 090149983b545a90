# Needs only Python 3.11+ and make. uv goes into .tools, and the locked dependencies into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --frozen --python "$$(.tools/bin/python -c 'import sys; print(sys._base_executable)')"

.PHONY: demo serve test lint speed

demo: $(UV)
	$(RUN) --no-dev tiltcert demo

serve: $(UV)
	$(RUN) --no-dev tiltcert serve

test: $(UV)
	$(RUN) pytest --numprocesses 2 --dist loadfile

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

speed: $(UV)
	$(RUN) --group benchmark python -m benchmarks.throughput $(OPTIONS)
	$(RUN) --group benchmark python -m benchmarks.timings

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
