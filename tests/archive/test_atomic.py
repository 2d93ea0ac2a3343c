"""Replacing a file loses nothing, shows it to nobody new, and leaves no litter."""

import os
import stat
import struct
import subprocess
import sys
from contextlib import nullcontext

import pytest

from nearkin.archive import atomic
from nearkin.archive.atomic import replacing, write_atomically
from nearkin.archive.mapping import map_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's permissions")


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    return path


@pytest.fixture
def other_group():
    groups = [12345] if os.geteuid() == 0 else [g for g in os.getgroups() if g != os.getegid()]
    return groups[0] if groups else pytest.skip("this user has one group")


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_failed_write_keeps_the_old_file(path):
    with pytest.raises(TypeError):
        write_atomically(path, None)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")


def test_the_draft_is_private_and_beside_the_target(path):
    path.chmod(0o640)
    with replacing(path) as draft:
        assert (draft.parent, mode_of(draft)) == (path.parent, 0o600)
        write_atomically(draft, b"new")
    assert (path.read_text(), mode_of(path)) == ("new", 0o640)


def test_a_new_file_gets_the_usual_permissions(path):
    write_atomically(new := path.with_name("new.csv"), b"new")
    assert mode_of(new) == mode_of(path)


def test_the_group_stays(path, other_group):
    os.chown(path, -1, other_group)
    write_atomically(path, b"new")
    assert path.stat().st_gid == other_group


@pytest.mark.parametrize(("before", "after"), [(0o660, 0o600), (0o664, 0o644), (0o604, 0o600)])
def test_another_group_gains_nothing(path, other_group, monkeypatch, before, after):
    def refuse(*_):
        raise PermissionError

    os.chown(path, -1, other_group)
    path.chmod(before)
    monkeypatch.setattr(os, "chown", refuse)
    write_atomically(path, b"new")
    assert mode_of(path) == after


def test_an_access_list_stays(path):
    anyone = 2**32 - 1
    owner, guest, group = (1, 6, anyone), (2, 4, 12345), (4, 0, anyone)
    mask, others = (16, 4, anyone), (32, 0, anyone)
    entries = (struct.pack("<HHI", *entry) for entry in [owner, guest, group, mask, others])
    access = struct.pack("<I", 2) + b"".join(entries)
    try:
        os.setxattr(path, "system.posix_acl_access", access)
    except OSError:
        pytest.skip("this file system has no access lists")
    write_atomically(path, b"new")
    assert os.getxattr(path, "system.posix_acl_access") == access


def test_a_read_only_file_is_respected(path):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write_atomically(path, b"new")
    assert path.read_text() == "old"


@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_an_open_file_is_added_to(path, mode):
    with path.open(mode, buffering=0) as log:
        log.seek(0, os.SEEK_END)
        (link := path.with_name("link")).symlink_to(f"/dev/fd/{log.fileno()}")
        write_atomically(link, b" new")
        log.write(b" later")
    assert path.read_text() == "old new later"


def test_the_next_write_clears_a_dead_writers_draft_but_not_a_live_ones(path):
    code = (
        "import os, pathlib, sys\nfrom nearkin.archive.atomic import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])): os._exit(0)"
    )
    with replacing(other := path.with_name("other.csv")):
        subprocess.run([sys.executable, "-c", code, path], check=True)
        assert len(list(path.parent.iterdir())) == 3
        write_atomically(path, b"new")
    assert sorted(path.parent.iterdir()) == [other, path]


@pytest.mark.parametrize("fails", [False, True])
def test_a_mapped_file_is_moved_aside_where_it_cannot_be_replaced(path, fails, monkeypatch):
    """By the rules of Windows."""
    rename = os.replace

    def replace(source, target):
        if os.path.exists(target) or (fails and source.read_text() == "new"):
            raise PermissionError("in use")
        rename(source, target)

    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(atomic, "_MAPPED_FILES_STAY", True)
    with path.open("rb") as file:
        mapped = map_file(file)
    with pytest.raises(PermissionError) if fails else nullcontext():
        write_atomically(path, b"new")
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old" if fails else "new")
    assert mapped[:] == b"old"
