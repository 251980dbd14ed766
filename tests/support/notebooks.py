"""Running a notebook as Run All does, in a real kernel of this environment, offline."""

import os

from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient


def execute(notebook, folder, **environment):
    # With no folders to search, `python3` is the kernel of the running interpreter.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, km=manager, timeout=900)
    # UPDATE_DYNAMICS_QUICK shortens the lessons that train for minutes.
    defaults = {"HF_HUB_OFFLINE": "1", "UPDATE_DYNAMICS_QUICK": "1"}
    return client.execute(cwd=str(folder), env=os.environ | defaults | environment, cleanup_kc=True)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def output_text(notebook):
    return "\n".join(
        output.get("text") or output.get("data", {}).get("text/plain", "")
        for output in outputs(notebook)
    )


def figures(notebook):
    return [output for output in outputs(notebook) if "image/png" in output.get("data", {})]
