"""Start `lsm lab` in an empty directory, then open a notebook in Chromium and run all its cells.

python tests/browse_lab.py own_area [SCREENSHOT.png]
"""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from browse_book import DESKTOP, launch
from playwright.sync_api import expect, sync_playwright

TIMEOUT_SECONDS = 600


@contextmanager
def start_lab(directory):
    """The address and token of a server on loopback, which keeps its own files in `directory`."""
    private = {
        f"JUPYTER{name}_DIR": str(directory / f".{name}")
        for name in ("_RUNTIME", "_CONFIG", "_DATA", "LAB_WORKSPACES", "LAB_SETTINGS")
    }
    token = secrets.token_hex()
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--log-level=ERROR"]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "lsmtools.cli", "lab", "--offline", *options]
    environment = os.environ | private | {"JUPYTER_TOKEN": token}
    with subprocess.Popen(command, cwd=directory, env=environment) as server:
        try:
            while not (
                records := [p for p in directory.glob(".*/jpserver-*.json") if p.read_bytes()]
            ):
                if server.poll() is not None:
                    sys.exit("JupyterLab did not start.")
                time.sleep(0.2)
            yield json.loads(records[0].read_bytes())["url"], token
        finally:
            server.terminate()


def run_all(page, path):
    """Run and save the open notebook, and give its outputs once every cell has been reached."""
    expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle", timeout=120_000)
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu-itemLabel").get_by_text("Run All Cells", exact=True).click()
    for _ in range(TIMEOUT_SECONDS // 3):
        page.wait_for_timeout(3000)
        cells = json.loads(path.read_bytes())["cells"]
        cells = [cell for cell in cells if cell["cell_type"] == "code"]
        outputs = [output for cell in cells for output in cell["outputs"]]
        if cells[-1]["execution_count"] or any("ename" in output for output in outputs):
            return outputs
        page.keyboard.press("ControlOrMeta+s")
    sys.exit(f"{path.name} did not finish in {TIMEOUT_SECONDS} s.")


def main(name, screenshot=None):
    with (
        TemporaryDirectory() as directory,
        start_lab(Path(directory)) as (url, token),
        sync_playwright() as playwright,
    ):
        page = launch(playwright).new_page(viewport=DESKTOP)
        page.goto(f"{url}lab/tree/notebooks/{name}.ipynb?token={token}", timeout=120_000)
        outputs = run_all(page, Path(directory, "notebooks", f"{name}.ipynb"))
        if screenshot:
            page.screenshot(path=screenshot)
    faults = [f"{output['ename']}: {output['evalue']}" for output in outputs if "ename" in output]
    faults += ["".join(output["text"]) for output in outputs if output.get("name") == "stderr"]
    if not (figures := sum("image/png" in output.get("data", {}) for output in outputs)):
        faults.append("It drew no figure.")
    if faults:
        sys.exit("\n".join(faults))
    sys.stdout.write(f"JupyterLab ran {name}: {len(outputs)} outputs, {figures} figures.\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
