# The first Python on PATH that is new enough.
PYTHON ?= $(shell for each in python3 python3.13 python3.12 python3.11; do \
	$$each -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$each && break; done)
PYTHON38 ?= $(firstword $(wildcard $(or $(PYENV_ROOT),$(HOME)/.pyenv)/versions/3.8.*/bin/python3.8) python3.8)
BIN := .venv/bin

.PHONY: bench run test test-guest test-long test-quick test-ray1 lint manual ray1 screenshot snapshots torch

run: .venv/.run
	@$(BIN)/pitboard $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 4 --dist worksteal --ignore tests/guest --ignore tests/ray1 -m 'not long' $(ARGS)

test-long: .venv/.dev torch
	PITBOARD_NO_SKIPS=1 $(BIN)/pytest -n 4 --dist worksteal --ignore tests/guest --ignore tests/ray1 -m long $(ARGS)

# The frozen cases, and the cheapest files of each area. Keep it under two minutes on two cores.
QUICK := frozen logs model metrics/test_events.py metrics/test_joining.py metrics/test_runs.py test_config.py tui/widgets tui/test_boundaries.py tui/test_forms.py \
	actions/test_results.py agent/test_checkpoints.py agent/test_masking.py agent/test_rules.py agent/test_wire.py \
	alerts/test_alerter.py alerts/test_judging.py checkpoints/test_choice.py checkpoints/test_proof.py \
	demo/test_snapshots.py doctor/test_fit.py drfc/test_files.py ec2/test_move.py faults/test_replies.py \
	hosts/test_readings.py manual/test_pages.py mpi/test_inputs.py multinode/test_decisions.py \
	queue/test_rented.py rllib/test_first_step.py shells/test_lines.py

test-quick: .venv/.dev
	$(BIN)/pytest -n 3 --dist worksteal $(addprefix tests/,$(QUICK)) --ignore tests/logs/test_corpus.py $(ARGS)

# Real cloud-init, systemd, cron and Docker, in emulated guests. It needs Debian and root.
test-guest: .venv/.dev
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends e2fsprogs mmdebstrap qemu-system-x86 >/dev/null
	PITBOARD_NO_SKIPS=1 $(BIN)/pytest -n 2 tests/guest $(ARGS)

# Exports from real Ray 1. It needs root, for a network namespace.
test-ray1: .venv/.dev ray1
	PITBOARD_NO_SKIPS=1 $(BIN)/pytest -n 2 tests/ray1 $(ARGS)

# Both are drawn from the demo, with its clock stopped. See docs/contributing/development.md.
snapshots: .venv/.dev
	PITBOARD_UPDATE_SNAPSHOTS=1 $(BIN)/pytest -q tests/demo/test_snapshots.py

screenshot: .venv/.dev
	$(BIN)/python -m tests.demo.screenshot docs/cockpit.svg

manual: .venv/.dev
	$(BIN)/python -m tests.manual.reference

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A training environment for the tests that run the real torch, Ray, Lightning, Hydra, Trainer, TensorBoard and uv.
# pitboard itself needs none.
torch: .venv-torch/.installed

ray1: .venv-ray1/.installed

# pitboard is measured as installed, and its peers have an environment of their own. See docs/speed.md.
bench: .venv/.dev .venv-peers/.installed .venv-release/.installed
	test -d .venv-bench || $(PYTHON) -m venv .venv-bench
	rm -rf build && .venv-bench/bin/pip install --quiet .
	$(BIN)/python -m benchmarks $(ARGS)

# The release that the first frame is measured against.
.venv-release/.installed:
	$(PYTHON) -m venv .venv-release
	git archive --prefix=source/ 78676b6 | tar -xC .venv-release
	.venv-release/bin/pip install --quiet .venv-release/source
	@touch $@

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet -r $<
	@touch $@

$(BIN)/python:
	$(if $(PYTHON),,$(error pitboard needs Python 3.11 or newer; name one with PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -e '.[dev]'
	@touch $@ .venv/.run

.venv-torch/.installed: Makefile
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/pip install --quiet --no-compile torch==2.13.0 numpy 'ray[rllib]==2.61.0' onnx onnxruntime \
		accelerate hydra-core lightning safetensors tensorboard tensorboardX transformers uv
	env -u PYTHONDONTWRITEBYTECODE .venv-torch/bin/python -c 'import torch.distributed.run'  # Only what is used is compiled.
	@touch $@

# Newer tools refuse to build the gym that Ray 1.13 wants, and it cannot restore the optimiser of a newer torch.
.venv-ray1/.installed:
	$(PYTHON38) -m venv .venv-ray1
	.venv-ray1/bin/pip install --quiet 'pip<24.1' setuptools==65.5.0 'wheel<0.40'
	.venv-ray1/bin/pip install --quiet --no-build-isolation 'ray[rllib]==1.13.0' tensorflow-cpu==2.9.3 torch==1.11.0 \
		tf2onnx==1.13.0 'onnx<1.13' 'numpy<1.24' onnxruntime
	@touch $@
