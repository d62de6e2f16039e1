"""How each agent is pointed at the mock and kept from the network, and how its model runs, reads and edits."""

from tests.support.agents.agent import Agent
from tests.support.agents.wires import GenerateContent, Responses
from workers.hosts.dsh.mock_model import ToolCall


class ClaudeCode(Agent):
    name, program = "claude-code", "claude"
    tool_prefix = "mcp__evolving-memory__"

    def configure(self):
        off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
        mock = {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "mock"}
        return mock | dict.fromkeys((*off, "DISABLE_ERROR_REPORTING"), "1")

    def arguments(self, prompt, resume):
        allowed = ["--permission-mode", "default", "--allowedTools", "Bash,Read,Edit,mcp__evolving-memory"]
        return ["-p", prompt, *allowed, *["--continue"] * resume]

    def run(self, command):
        return ToolCall("Bash", {"command": command})

    def read(self, file):
        return ToolCall("Read", {"file_path": str(file)})

    def edit(self, file, old, new):
        return ToolCall("Edit", {"file_path": str(file), "old_string": old, "new_string": new})


class Codex(Agent):
    name = program = "codex"
    wire, tool_prefix = Responses, "mcp__evolving_memory/"

    def configure(self):
        settings = f"""\
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[features]
apps = false
plugins = false
remote_plugin = false

[model_providers.mock]
name = "Mock"
base_url = "{self.model.url}/v1"
wire_api = "responses"
env_key = "MOCK_API_KEY"
"""
        self.write_settings(".codex/config.toml", settings)
        return {"MOCK_API_KEY": "mock"}

    def arguments(self, prompt, resume):
        # A user approves our hooks in the interactive program, which a test has no way to do.
        options = ["-s", "workspace-write", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
        return ["exec", *options, *["resume", "--last"] * resume, prompt]

    def run(self, command):
        return ToolCall("exec_command", {"cmd": command, "login": False})

    def read(self, file):
        return self.run(f"cat {file}")

    def edit(self, file, old, new):
        patch = f"*** Begin Patch\n*** Update File: {file}\n@@\n-{old}\n+{new}\n*** End Patch"
        return ToolCall("apply_patch", {"input": patch})


class Gemini(Agent):
    name = program = "gemini"
    wire, tool_prefix = GenerateContent, "mcp_evolving-memory_"

    def configure(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        self.write_settings(".gemini/settings.json", settings)
        return {
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_API_KEY": "mock",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def arguments(self, prompt, resume):
        return ["-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", prompt, *["--resume", "latest"] * resume]

    def run(self, command):
        return ToolCall("run_shell_command", {"command": command})

    def read(self, file):
        return ToolCall("read_file", {"file_path": str(file)})

    def edit(self, file, old, new):
        return ToolCall(
            "replace", {"file_path": str(file), "old_string": old, "new_string": new, "instruction": "Edit"}
        )


class Opencode(Agent):
    name = program = "opencode"

    def configure(self):
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": "mock"}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
        settings = {"provider": {"mock": provider}, "model": "mock/scripted", "small_model": "mock/scripted"}
        self.write_settings(".config/opencode/opencode.json", settings | {"snapshot": False})
        off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
        return {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"npm_config_offline": "true"}

    def arguments(self, prompt, resume):
        return ["run", "--title", "Test", *["--continue"] * resume, prompt]

    def run(self, command):
        return ToolCall("bash", {"command": command, "description": "Run it"})

    def read(self, file):
        return ToolCall("read", {"filePath": str(file)})

    def edit(self, file, old, new):
        return ToolCall("edit", {"filePath": str(file), "oldString": old, "newString": new})
