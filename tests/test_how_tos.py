"""The `console` blocks of the README and the how-tos run, and print what they show.

`...` stands for any text. What a model learns differs a little between CPUs, so in the output of
`predict` and `evaluate` a number stands for any number.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HOW_TOS = ROOT / "docs" / "how-to"
PAGES = {
    page.stem: [page]
    for page in sorted(HOW_TOS.glob("*.md"))
    if "```console" in page.read_text("utf-8")
}
PAGES["scouting"].append(ROOT / "README.md")  # which uses its table


def commands_and_outputs(pages):
    text = "".join(page.read_text("utf-8") for page in pages)
    for block in re.findall(r"^```console\n(.*?)^```", text, re.M | re.S):
        for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
            yield step.split("\n", 1)


def comparable(output, command):
    if command.startswith(("nearkin predict", "nearkin evaluate")):
        output = re.sub(r"[-+]?\d(?:[\d,.]*\d)?(?:e-\d+)?", "N", output)
    return " ".join(re.sub("--+", "--", output).split())


@pytest.mark.parametrize("name", PAGES)
def test_commands_print_what_the_page_shows(name, tmp_path):
    for table in HOW_TOS.glob("*.csv"):
        shutil.copy(table, tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "COLUMNS": "100", "PYTHONUTF8": "1"}
    for command, shown in commands_and_outputs(PAGES[name]):
        run = subprocess.run(
            command,
            shell=True,
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            encoding="utf-8",
        )
        assert run.returncode == 0, run.stderr
        for written in re.findall(r"(?:-o|--report) (\S+)", command):
            assert (tmp_path / written).stat().st_size
        if shown:
            parts = (re.escape(part.strip()) for part in comparable(shown, command).split("..."))
            assert re.fullmatch(".*".join(parts), comparable(run.stdout, command)), run.stdout
