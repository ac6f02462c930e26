# The roster for working on sssf itself. `sssf check` shows what it means.
defaults:
  coding_agent: claude_code
  # What decides whether a change is good is out of every agent's reach.
  protected_files: [.ci/, Makefile, tests/conftest.py, tests/support.py]
  timeout_seconds: 3600
  idle_timeout_seconds: 900  # the test suite is quiet for minutes
  max_run_cost: 10.00

agents:
  - {name: scout, writes: []}
  - {name: planner, writes: [specs/]}
  - {name: builder, writes: [core/, tui/, themes/, tests/, benchmarks/, pyproject.toml]}
  - {name: reviewer, writes: []}
  - {name: documenter, writes: [docs/, README.md]}

checks:
  test: {command: make test, timeout_seconds: 1200}
  lint: make lint
