"""The explorer's page of the whole study."""

from planted_study import KINDS, screened

import longpkit as lk
from longpkit.widgets.explorer.state import Screening


def test_the_page_shows_the_screen_once_there_is_one(no_pictures, tmp_path):
    study, found, _ = screened()
    explorer = lk.explore(study)
    explorer.pages.value = "Study"
    page, state = explorer.study_page, explorer.workbench.state
    assert "no screen" in page.figure.caption.value
    state.screening = Screening(found, {}, None)
    page.sync()
    assert page.covariate.value == "arm" and page.figure.image.value[1:4] == b"PNG"
    assert "&lt;/script&gt;" in page.words.value and "up throughout" in page.words.value

    page.view.value = "sets"
    (tmp_path / "sets.gmt").write_text("\t".join(["planted", "", *KINDS.index]))
    page.use_gene_sets([tmp_path / "sets.gmt"])
    assert "<td>planted</td>" in page.words.value and not page.figure.image.value
    page.view.value = "methods"
    assert "Gene sets from sets.gmt" in page.words.value
    page.subjects.value = "2"
    page.view.value = "power"
    assert "from 4 up" in page.figure.caption.value and not page.words.value
