PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# The tests start sssf a thousand times, and each start would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint format tools test-agents soak bench pictures

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@# mypy and import-linter need the folders under their import names.
	mkdir -p .venv/source/sssf
	for name in core tui themes; do ln -sfn ../../../$$name .venv/source/sssf/$$name; done
	touch $@

demo: $(READY)
	$(BIN)/sssf demo

test: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal

quick: $(READY)
	$(BIN)/pytest -q -n auto -m quick

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p sssf.core -p sssf.tui -p sssf.themes
	$(BIN)/mypy benchmarks
	PYTHONPATH=.venv/source $(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format --quiet .
	$(BIN)/ruff check --quiet --fix .

# Other projects' tools, which some tests use as a user would. Without them, those tests are skipped.
tools: .tools/.ready

.tools/.ready: Makefile
	mkdir -p .tools/bin
	npm install --prefix .tools/npm --no-audit --no-fund --no-package-lock husky@9 prettier@3
	$(PYTHON) -m venv .tools/python
	.tools/python/bin/pip install --quiet pre-commit uv
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/conda --channel conda-forge jujutsu git
	cd .tools/bin && ln -sf ../npm/node_modules/.bin/husky ../npm/node_modules/.bin/prettier ../python/bin/pre-commit ../python/bin/uv ../conda/bin/jj .
	touch $@

# Private, pinned installs. pi needs a newer Node than many machines have, so Node is pinned too.
.agents/.ready: Makefile
	npm install --prefix .agents --no-audit --no-fund --no-package-lock node@24 \
		@earendil-works/pi-coding-agent@1.10.0 @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 \
		opencode-ai@1.19.5 @google/gemini-cli@0.72.0
	touch $@

# The CLIs' own sandboxes have a fresh /dev, which would hide scratch files in /dev/shm.
test-agents: $(READY) .agents/.ready
	SSSF_TEST_ON_DISK=1 $(BIN)/pytest -q -m real_agents

soak: $(READY)
	SSSF_TEST_KILLS=200 $(BIN)/pytest -q -n auto --timeout 0 tests/engine/recovery/test_kills.py
	SSSF_TEST_SEQUENCES=1000 $(BIN)/pytest -q -n auto tests/guard/loss/test_random_sequences.py
	SSSF_TEST_SEQUENCES=250 $(BIN)/pytest -q -n auto tests/guard/git/test_random_turns.py
	SSSF_TEST_EXAMPLES=10000 $(BIN)/pytest -q -n auto --timeout 0 tests/guard/test_state_machine.py

bench: $(READY)
	$(BIN)/python -m compileall -q core tui
	$(BIN)/python -m benchmarks.run $(if $(REPO),--repo '$(REPO)') $(ARGS)

pictures: $(READY)
	$(BIN)/python tests/pictures.py
	$(BIN)/python tests/interactive_picture.py
