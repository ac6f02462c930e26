"""Finding the files that git stores encrypted, although they are in clear in the work tree."""

import os
import re
from pathlib import Path

from sssf.core.base.lazy_regex import regex
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode

_ATTRIBUTE_LINE = regex(r'\s*("[^"]+"|[^#\s]\S*)\s+(.*)')


def encrypted_patterns(root: Path, settings: list[str]) -> tuple[str, ...]:
    """Patterns for the files that git stores encrypted, by a filter such as git-crypt's, transcrypt's or sops'.

    `settings` are git's, as `git config --list` gives them.
    """
    filters = (found for line in settings if (found := re.match(r"filter\.(.*?)\.(clean|process)=", line)))
    encrypting = re.compile(r"crypt|sops|\bage\b|agebox|secret|vault|gpg|openssl", re.IGNORECASE)
    names = {found[1] for found in filters if encrypting.search(found.string)}
    if not names:
        return ()
    listed = git.attempt("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=root).stdout
    files = [(path, os.path.dirname(path)) for path in decode(listed).split("\0") if path.endswith(".gitattributes")]
    files.append((git.line(git.git("rev-parse", "--git-path", "info/attributes", cwd=root)), ""))
    patterns: list[str] = []
    for path, folder in files:
        lines = decode((root / path).read_bytes()).splitlines() if (root / path).is_file() else []
        for glob, attributes in (found.groups() for line in lines if (found := _ATTRIBUTE_LINE.match(line))):
            # Brackets are plain text in our patterns, and a `?` matches at least what they do.
            glob = re.sub(r"\[.+?\](?<!:\])", "?", glob.strip('"'))
            pattern = f"./{folder}/{glob}" if "/" in glob else f"./{folder}/**/{glob}"
            if ".." in glob.split("/"):
                continue
            if any(f"filter={name}" in attributes.split() for name in names):
                # A later line wins in git, and a `!` always would here.
                patterns = [*(each for each in patterns if not each.startswith("!")), pattern]
            elif re.search(r"[-!]filter\b|\bfilter=", attributes):
                patterns.append(f"!{pattern}")
    return tuple(patterns)
