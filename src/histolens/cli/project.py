"""Making and finding a project folder."""

import shutil
from pathlib import Path

import click

from histolens.errors import InputError

_FILES = {
    "pyproject.toml": """\
[tool.kedro]
package_name = "histolens"
project_name = "histolens"
kedro_init_version = "1.7.0"
source_dir = "src"
""",
    ".telemetry": "consent: false\n",
    ".gitignore": "conf/local/*\ndata/\nmlflow.db\nmlruns/\n.viz/\n",
}


def find_project() -> Path:
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "pyproject.toml").exists() and (folder / "conf" / "base").is_dir():
            return folder
    raise InputError("This is not a project folder. Go to one, or make one with `histolens init`.")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def init(folder: Path) -> None:
    """Make a folder in which `kedro run` works."""
    from histolens.runs.configuration import packaged_configuration

    if taken := [name for name in ("conf", *_FILES) if (folder / name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Choose a new folder.")
    for name in ("conf/local", "data", "src"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    shutil.copytree(packaged_configuration(), folder / "conf", dirs_exist_ok=True)
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    click.echo(f"Made {folder}. In it, run: kedro run --pipeline rcv_analysis")
