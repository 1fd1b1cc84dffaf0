"""The page to try a model on. It is served as one document, which loads nothing else."""

import base64
import hashlib
from dataclasses import dataclass
from importlib.resources import files
from string import Template

SCRIPTS = ("answers.js", "server.js", "form.js")  # Each uses only those before it.


@dataclass(frozen=True)
class Page:
    html: str
    policy: str  # for Content-Security-Policy: its own script and style may run, and nothing else


def build_page() -> Page:
    parts = {"style": _read("style.css"), "script": "\n".join(map(_read, SCRIPTS))}
    rules = ["default-src 'none'", "connect-src 'self'", "img-src data:", "base-uri 'none'"]
    for tag, content in parts.items():
        digest = base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()
        rules.append(f"{tag}-src 'sha256-{digest}'")
    return Page(Template(_read("index.html")).substitute(parts), "; ".join(rules))


def _read(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")
