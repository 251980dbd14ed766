import json
import subprocess
import sys

from update_dynamics.course.catalog import load_course


def start(*arguments, cwd):
    command = [sys.executable, "-m", "update_dynamics", "start", *arguments, "--no-launch"]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_a_second_start_adds_what_is_missing_and_touches_nothing(tmp_path):
    assert start(cwd=tmp_path).returncode == 0
    folder = tmp_path / "update-dynamics-course"
    assert sorted(path.stem for path in folder.glob("*.ipynb")) == list(load_course().lessons)
    (folder / "06_update_dynamics.ipynb").write_text("my work")
    (folder / "00_welcome.ipynb").unlink()
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}

    result = start(cwd=folder)  # From inside the folder, it must not make another in it.

    assert "1 added" in result.stdout
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in before} == before
    assert set(folder.iterdir()) == {*before, folder / "00_welcome.ipynb"}
    assert json.loads((folder / "00_welcome.ipynb").read_bytes())["cells"]


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "notes").write_text("mine")
    result = start("notes", cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr == "error: notes is a file. Name a folder for the lessons.\n"
    assert (tmp_path / "notes").read_text() == "mine"
