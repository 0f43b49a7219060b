import io
import sys

from lookalike.cli import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_bar_shows_the_current_stage_and_restores_standard_error(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "BAR_DELAY", 0)
    monkeypatch.setattr(progress, "BAR_UPDATE_INTERVAL", 0)
    monkeypatch.setenv("TERM", "xterm")
    with progress.show_progress_bar() as report_progress:
        report_progress("Scanning", 1, None)
        report_progress("Decoding", 3, 7)
    last_frame = terminal.getvalue().rpartition("Decoding")[2]
    assert "3/7" in last_frame and "Scanning" not in last_frame
    assert sys.stderr is terminal
