"""Running the real agent CLIs against the scripted model, headless or in a terminal.

Each runs from a private install, with an empty environment, a scratch HOME and /tmp, and only loopback.
"""

import json
import sys
from pathlib import Path

from model_server import PORT

PROJECT = Path(__file__).parents[1]
INSTALLS = (PROJECT / ".agents").resolve()
URL = f"http://127.0.0.1:{PORT}"
MODELS = {"pi": "mock/mock-1", "claude_code": "sonnet", "codex": "gpt-5.5"}
KEY = "dummy-key"
ENVIRONMENT = {
    "PATH": f"{INSTALLS}/node_modules/.bin:/usr/bin:/bin",
    "LANG": "C.UTF-8",
    "TERM": "xterm-256color",
    "ANTHROPIC_BASE_URL": URL,
    "GOOGLE_GEMINI_BASE_URL": URL,
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "PI_TELEMETRY": "0",
    "npm_config_offline": "true",
    **dict.fromkeys(("ANTHROPIC_API_KEY", "MOCK_API_KEY", "GEMINI_API_KEY"), KEY),
    **dict.fromkeys(("PI_OFFLINE", "PI_SKIP_VERSION_CHECK", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"), "1"),
    **dict.fromkeys(("DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER"), "1"),
    **{f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")},
}
PI_MODEL = {"id": "mock-1", "reasoning": True, "cost": {"input": 3, "output": 15, "cacheRead": 0, "cacheWrite": 0}}
PI_PROVIDER = {"baseUrl": URL, "api": "anthropic-messages", "apiKey": KEY, "models": [PI_MODEL]}
CODEX = """
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features = {{plugins = false, remote_plugin = false, apps = false}}
notice.model_migrations = {{"gpt-5.5" = "gpt-6-sol"}}
projects."{root}".trust_level = "trusted"
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
OPENCODE_PROVIDER = {
    "npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": f"{URL}/v1", "apiKey": KEY},
    # It reports no cost for a model whose context size it does not know.
    "models": {
        "mock-1": {"cost": {"input": 3, "output": 15}, "limit": {"context": 200_000, "output": 8000}},
        "mock-2": {},
    },
}
OPENCODE = {"autoupdate": False, "share": "disabled", "model": "mock/mock-1", "provider": {"mock": OPENCODE_PROVIDER}}
GEMINI = {
    "model": {"name": "gemini-2.5-pro"},
    "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
    "telemetry": {"enabled": False},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
}


class Clis:
    """Makes the scratch HOME of someone who has logged in to each CLI and trusts this repository."""

    def __init__(self, repo):
        self.repo = repo
        self.scratch = repo.root.parent
        self.environment = {
            **ENVIRONMENT,
            "HOME": f"{self.scratch}/home",
            "SSSF_STATE_DIR": f"{self.scratch}/state",
            "TMPDIR": f"{self.scratch}/tmp",
        }
        self._script = self.scratch / "script.json"
        self._log = self.scratch / "requests.jsonl"
        self._steps = []
        (self.scratch / "tmp").mkdir(exist_ok=True)
        self.set_up(".pi/agent/models.json", {"providers": {"mock": PI_PROVIDER}})
        self.set_up(".pi/agent/settings.json", {"defaultProvider": "mock", "defaultModel": "mock-1"})
        self.set_up(".codex/config.toml", CODEX.format(root=repo.root, url=URL))
        self.set_up(".config/opencode/opencode.json", OPENCODE)
        self.set_up(".gemini/settings.json", GEMINI)
        trusted = {str(repo.root): {"hasTrustDialogAccepted": True}}
        onboarded = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY]}, "projects": trusted}
        self.set_up(".claude.json", onboarded)

    def set_up(self, path, content):
        """Write a file of the scratch HOME."""
        place = self.scratch / "home" / path
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_text(content if isinstance(content, str) else json.dumps(content))

    def prefix(self, steps):
        """Words to put before a command, so that it runs isolated, beside a model that follows these steps."""
        self._log.write_text("")
        self.script(steps)
        mounts = ["--dev-bind", "/", "/", "--tmpfs", "/tmp", "--ro-bind", PROJECT, PROJECT]
        mounts += ["--bind", self.scratch, self.scratch]
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        server = [sys.executable, PROJECT / "tests/model_server.py", self._script, self._log]
        words = ["bwrap", *mounts, "--unshare-net", "--die-with-parent", "env", "-i", *variables, *server]
        return [str(word) for word in words]

    def script(self, steps):
        """What the model does from its next request on."""
        answered = len(self.requests())
        self._steps = (self._steps + [{}] * answered)[:answered] + list(steps)
        draft = self._script.with_suffix(".draft")
        draft.write_text(json.dumps(self._steps))
        draft.replace(self._script)

    def requests(self):
        """What the model has been sent so far, each request as JSON text."""
        return self._log.read_text().split("\n")[:-1]

    def run_phase(self, cli, steps, request="add a module", agent=None, defaults=None, **step):
        """Run a workflow of one build phase. Returns the result and the requests."""
        settings = {"name": "a", "coding_agent": cli, "writes": ["lib/"], "system_prompt": 'Be "brief" — MARKER'}
        if cli in MODELS:
            settings |= {"model": MODELS[cli], "thinking": "high"}
        phases = [{"name": "build", "agent": "a", "output": "build", **step}]
        agents = [settings | (agent or {})]
        self.repo.configure({"defaults": defaults or {}, "agents": agents, "workflows": {"w": phases}})
        self.repo.write("../request.txt", request)
        result = self.repo.sssf("run", "w", "../request.txt", "--json", prefix=self.prefix(steps))
        return result, self.requests()


class OrdinaryClis(Clis):
    """Run by a user who is not root."""

    def prefix(self, steps):
        bwrap, *rest = super().prefix(steps)
        return [bwrap, "--unshare-user", "--uid", "1000", "--gid", "1000", *rest]
