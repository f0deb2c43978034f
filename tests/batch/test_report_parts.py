import pytest

import longpkit as lk
from longpkit.plots.style import Plot
from longpkit.reports import report
from longpkit.reports.run_files import fit_path


def test_a_figure_is_skipped_only_if_the_model_lacks_its_subject(make_study, tmp_path, monkeypatch):
    saved = fit_path(tmp_path, "A")
    saved.parent.mkdir()
    lk.fit(make_study(), "A", "se(age) + categorical(id)", method="ccd").save(saved)
    parts, shown = report.Report(tmp_path, "A", {"file": "A"}), []
    monkeypatch.setattr(report, "display", shown.append)
    for kind in ("event", "difference", "trail", "diagnostics"):
        parts.figure(kind)
    assert not shown
    parts.figure("terms")
    assert isinstance(shown[-1], Plot)
    with pytest.raises(lk.InputError, match="prior"):
        parts.figure("prior")
