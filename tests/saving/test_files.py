"""Atomic writes."""

import errno
import os

import pytest

from gradfit import InputError, atomic_write


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "Disk full"), InputError)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure, raised):
    def write():
        with atomic_write(path) as draft:
            draft.write_text("half")
            raise failure

    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(raised):
        write()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_folders_are_made_and_the_suffix_is_kept(tmp_path):
    with atomic_write(tmp_path / "a" / "b.svg") as draft:
        draft.write_text(draft.suffix)
    assert (tmp_path / "a" / "b.svg").read_text() == ".svg"


def test_a_folder_in_the_way_is_named(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(InputError, match=r"Cannot write .*taken"), atomic_write(tmp_path / "taken"):
        pass


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_link_and_a_private_mode_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with atomic_write(link) as draft:
        draft.write_text("new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )
