"""The program as a process: limits, a full disk, Ctrl-C, closed pipes and terminals."""

import gzip
import io
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
import xlsxwriter
from shell import PROGRAM, run

from nearkin.cli.output import progress

resource = pytest.importorskip("resource")
pty = pytest.importorskip("pty")

# Each file is read in a process whose memory is capped, and must be refused with the limit named.
REFUSE = """
import resource, sys, time
from nearkin import read_table
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))
for path in sys.argv[1:]:
    start = time.process_time()
    try:
        read_table(path)
    except ValueError as error:
        print(path, time.process_time() - start, error, sep="|")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("x,y\n" + "".join(f"{i % 97}.5,{i % 89}\n" for i in range(5000)))


def workbook_with_a_far_cell():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "near")
        sheet.write(1_048_575, 16_383, "far")
    return file.getvalue()


def workbook_that_expands():
    with (
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as book,
        book.open("xl/sharedStrings.xml", "w") as part,
    ):
        for _ in range(260):
            part.write(b" " * 10**6)
    return file.getvalue()


def test_files_past_a_limit_are_refused_quickly_in_little_memory():
    files = {
        "wide": (b"a," * 150_000 + b"\n" + b"1," * 150_000, "limit is 100,000"),
        "wide-spaced": (b"1 " * 150_000 + b"\n" + b"2 " * 150_000, "limit is 100,000"),
        "cell": (b"a,b\n1,2\n3," + b"x" * 1_000_001, "Line 3 has a cell of more than 1,000,000"),
        "line": (b"x" * 60_000_000, "line of more than 50,000,000"),
        "ragged": (b"a," * 50_000 + b"\n" + b"1\n" * 500_000, "30,000,000 gaps"),
        "keys": (b"".join(b'{"k%d": 1}\n' % i for i in range(50_000)), "30,000,000 gaps"),
        "gzip": (gzip.compress(b"0,0\n" * 2_500_000) * 2000, "250 times its size"),
        "zip": (workbook_that_expands(), "250 times its size"),
        "far": (workbook_with_a_far_cell(), "spans too many cells"),
    }
    for name, (content, _) in files.items():
        Path(name).write_bytes(content)
    environment = os.environ | {"POLARS_MAX_THREADS": "2"}  # each thread's stack counts as data
    command = [sys.executable, "-c", REFUSE, *files]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
    assert done.returncode == 0, done.stderr
    refusals = [line.split("|") for line in done.stdout.splitlines()]
    assert [name for name, _, _ in refusals] == list(files)
    for name, seconds, message in refusals:
        assert files[name][1] in message
        assert float(seconds) < 5, name


@pytest.mark.parametrize(
    "words",
    [
        "similar t.csv --all -o old.csv",
        "similar t.csv --all -o old.parquet",
        "similar t.csv --all -k 1 -o old.xlsx",
        "fit t.csv --target y -k 1 -o old.nearkin",
    ],
)
def test_a_full_disk_leaves_the_old_file(words):
    old = Path(words.split()[-1])
    run(*words.split())
    before, limits = old.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        result = run(*words.split(), status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"Could not write {old}" in result.stderr
    assert "The old file is unchanged" in result.stderr
    assert old.read_bytes() == before
    assert sorted(os.listdir()) == [old.name, "t.csv"]


def test_a_closed_pipe_ends_quietly():
    command = [*PROGRAM, "similar", "t.csv", "--all", "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"query,row,x,y,distance\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_is_quiet_and_leaves_the_old_file(stop):
    Path("old.xlsx").write_text("old")
    command = [*PROGRAM, "similar", "t.csv", "--all", "-k", "100", "-o", "old.xlsx"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
    ) as process:
        while len(os.listdir()) == 2 and process.poll() is None:  # until the draft appears
            time.sleep(0.02)
        time.sleep(0.05)
        process.send_signal(stop)
        assert process.stderr.read().strip() == b""
    assert process.returncode == 128 + stop
    assert Path("old.xlsx").read_text() == "old"
    assert sorted(os.listdir()) == ["old.xlsx", "t.csv"]


@pytest.mark.parametrize("no_colour", [False, True])
def test_a_bar_shows_on_a_terminal(monkeypatch, no_colour):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("NO_COLOR", "1" * no_colour)
    screen, terminal = pty.openpty()
    with open(screen, "rb", 0) as shown, open(terminal, "w") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
        with progress.progress("Counting") as advance:
            advance(1, 4)
            drawn = b""
            while b"25%" not in drawn:
                drawn += shown.read(1000)
    assert b"Counting" in drawn
    assert (b"\x1b[38;" in drawn) != no_colour


def test_no_bar_shows_elsewhere(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    with progress.progress("Counting"):
        time.sleep(0.3)
    assert capsys.readouterr().err == ""


def test_version_and_completion():
    assert run("--version").stdout.startswith("nearkin 0.")
    asked = {"_NEARKIN_COMPLETE": "complete_bash", "COMP_WORDS": "nearkin fi", "COMP_CWORD": "1"}
    offered = subprocess.run(PROGRAM, env=os.environ | asked, capture_output=True, text=True)
    assert {"fit", "fill"} <= set(offered.stdout.replace(",", " ").split())
