"""Run Python in a fresh process."""

import os
import subprocess
import sys

OURS = ("hdgist", "hdgist_apps", "hdgist_hub", "hdgist_training", "langchain_hdgist")


def python(script, folder, *, without=(), **environment):
    """Run `script` in `folder`, where the modules in `without` cannot be imported. Returns stdout and stderr."""
    blocking = f"import sys; sys.modules.update(dict.fromkeys({list(without)!r}))\n"
    variables = os.environ | {"HF_MODULES_CACHE": str(folder / "modules")} | environment
    done = subprocess.run(
        [sys.executable, "-c", blocking + script], cwd=folder, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr
