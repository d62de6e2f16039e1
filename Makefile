PYTHON ?= python3
VENV ?= .venv
SCRIPTS = $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN = $(VENV)/$(SCRIPTS)
PYTEST = $(BIN)/python -m pytest --quiet --numprocesses auto --dist loadfile
BENCH = .venv-bench/$(SCRIPTS)
# CPU torch goes in first: on Linux, pip would otherwise choose a CUDA build of several gigabytes.
TORCH = torch==2.13.0$(if $(filter Linux,$(shell uname)),+cpu)
# Used if pip's own index lacks that build.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: demo test check lint docs bench

demo: $(VENV)/demo.done
	$(BIN)/python -m workers.hosts.dsh.demo

test: $(VENV)/test.done $(VENV)/servers.done $(VENV)/agents.done
	$(PYTEST) $(PYTEST_ARGS)

# Lint, and the tests that need no agent, browser or server.
check: lint
	$(PYTEST) -m "not server" $(PYTEST_ARGS)

lint: $(VENV)/test.done
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/test.done
	$(BIN)/python -m scripts.write_command_reference

bench: .venv-bench/peers.done
	$(BENCH)/python -m benchmarks.run $(BENCH_ARGS)

%/torch.done:
	$(PYTHON) -m venv $*
	$*/$(SCRIPTS)/python -m pip install --quiet --upgrade pip
	$*/$(SCRIPTS)/python -m pip install --quiet $(TORCH) || $*/$(SCRIPTS)/python -m pip install $(TORCH) --index-url $(TORCH_INDEX)
	touch $@

$(VENV)/demo.done $(VENV)/test.done: $(VENV)/%.done: pyproject.toml | $(VENV)/torch.done
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

# Team mode's tests use these, or those on the PATH. With neither, they are skipped.
$(VENV)/servers.done: | $(VENV)/torch.done
	$(if $(shell command -v micromamba),micromamba create -q -y -p $(abspath $(VENV))/servers -c conda-forge valkey-server seaweedfs && touch $@)

# The other coding agents, for the contract suite. Without npm, their tests are skipped.
$(VENV)/agents.done: tests/support/agents/package.json | $(VENV)/torch.done
	$(if $(shell command -v npm),mkdir -p $(VENV)/agents && cp $< $(VENV)/agents && npm install --prefix $(VENV)/agents --no-audit --no-fund --no-package-lock && touch $@)

.venv-bench/peers.done: pyproject.toml benchmarks/requirements.txt | .venv-bench/torch.done
	$(BENCH)/python -m pip install --quiet --editable ".[test]" --requirement benchmarks/requirements.txt
	$(BENCH)/python -c "import en_core_web_sm" || $(BENCH)/python -m spacy download en_core_web_sm
	touch $@

.PRECIOUS: %/torch.done
