"""Opens a page in Chromium, with no network."""

import os
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


def needs_chromium(test):
    return pytest.mark.slow(pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")(test))


def rendered(page, profile):
    """The document after its scripts have run."""
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update".split()  # noqa: SIM905
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    arguments = [CHROMIUM, *flags, "--dump-dom", page.resolve().as_uri()]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=120, check=True).stdout
