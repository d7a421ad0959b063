import runpy
from pathlib import Path


def test_the_six_sessions_are_learnt(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/six_sessions.py", run_name="__main__")
    answers = [line.split()[-1] for line in capsys.readouterr().out.splitlines()]
    assert answers == ["4", "5", "5", "2", "1", "4"]
