"""Naming what the sandbox kept from a command that failed. Landlock gives no event, so only the output can tell."""

import os
import re
from collections.abc import Mapping

from sssf.core.sandbox.toolchain import Toolchain

CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
)
# npm exits with the error's number, which is -13 when it may not start its shell.
_NPM_WITHOUT_A_SHELL = 243
_NAME = r"([\w./+@-]+)"
_WORDINGS = (
    rf"spawn(?:Sync)? {_NAME}",
    rf"Permission denied: '{_NAME}'",
    rf"{_NAME}['’]?: (?:Permission denied|(?:command )?not found)",
    rf"(?:Failed to spawn:|could not execute process|could not exec the linker|interpreter at) `{_NAME}",
)


def blocked_programs(toolchain: Toolchain, folder: str, status: int, output: str) -> list[str]:
    """Programs that the output complains of, that are on this machine, and that the grant leaves out."""
    names = [name for wording in _WORDINGS for name in re.findall(wording, output)]
    if status == _NPM_WITHOUT_A_SHELL:
        names.append("sh")
    blocked = []
    for name in names:
        path = toolchain.find(name, folder)
        if path and os.path.isfile(path) and os.access(path, os.X_OK) and not toolchain.may_run(path):
            by_name = toolchain.find(os.path.basename(name))
            blocked.append(os.path.basename(name) if by_name and os.path.samefile(by_name, path) else name)
    return list(dict.fromkeys(blocked))


def withheld_certificates(passed: Mapping[str, str], env: Mapping[str, str]) -> list[str]:
    return [name for name in CERTIFICATE_VARIABLES if env.get(name) and name not in passed]
