"""`update-dynamics start` with a real JupyterLab, driven in headless Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from update_dynamics._storage import write_json

PATIENCE_MS = 120_000
_SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # Keeps every cell in the page.
    "apputils-extension/notification": {"fetchNews": "false"},
}
_CONFIG = {
    "ServerApp": {"ip": "127.0.0.1", "open_browser": False},
    "LabApp": {
        "open_browser": False,
        "expose_app_in_browser": True,
        # Nothing here may reach for the network.
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
    },
}


@contextmanager
def started_course(folder, home):
    """Run `start` on `folder` and yield the server's address and token."""
    for plugin, values in _SETTINGS.items():
        write_json(home / f"lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings", values)
    (home / "jupyter_server_config.json").write_text(json.dumps(_CONFIG))
    (home / "jupyter_lab_config.json").write_text(json.dumps(_CONFIG))
    token = secrets.token_hex()
    environment = os.environ | {"JUPYTER_TOKEN": token, "HF_HUB_OFFLINE": "1"}
    environment |= dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"], str(home))
    command = [sys.executable, "-m", "update_dynamics", "start", folder]
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL) as server:
        try:
            ready = home / f"jpserver-{server.pid}-open.html"
            deadline = time.monotonic() + PATIENCE_MS / 1000
            while not ready.exists():
                assert server.poll() is None and time.monotonic() < deadline, "no JupyterLab"
                time.sleep(0.2)
            yield json.loads((home / f"jpserver-{server.pid}.json").read_text())["url"], token
        finally:
            server.terminate()


@contextmanager
def browser_page(height=900):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": height})
        page.set_default_timeout(PATIENCE_MS)
        yield page


class OpenNotebook:
    def __init__(self, page, url, token, name):
        self.page = page
        page.goto(f"{url}lab/tree/{name}?reset&token={token}")
        self._wait_until("widget?.sessionContext?.session?.kernel?.status === 'idle'")

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def cell(self, text):
        return self.page.locator(
            ".jp-CodeCell", has=self.page.locator(".cm-content", has_text=text)
        )

    def retype(self, cell, source):
        cell.locator(".cm-content").click()
        self.page.keyboard.press("ControlOrMeta+A")
        self.page.keyboard.insert_text(source)

    def run(self, cell):
        cell.locator(".cm-content").click()
        self.command("notebook:run-cell")

    def set_theme(self, theme):
        self.command("apputils:change-theme", theme=theme)
        self.page.wait_for_selector(f"body[data-jp-theme-name='{theme}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def _wait_until(self, condition):
        script = (
            f"() => {{ const widget = window.jupyterapp?.shell.currentWidget; return {condition} }}"
        )
        self.page.wait_for_function(script)
