import pytest

from spanwatch_shared.atomic import atomic_path, write_atomically


def test_an_interrupted_write_leaves_the_old_file_and_no_other(tmp_path):
    write_atomically(tmp_path / "out.csv", "old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "out.csv") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]
