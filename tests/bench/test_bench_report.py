"""Results files, and the tables and chart made from them."""

import json
from xml.etree import ElementTree

import pytest

from bench import results, summary
from bench.cli import main


def cell(case, section="kernel", **contenders):
    found = {name: r if isinstance(r, dict) else {"us": r} for name, r in contenders.items()}
    return {"op": "store", "section": section, "group": "grid", "case": case, "results": found}


def write(path, *cells, gpu="H100", **environment):
    results.save({"environment": {"gpu": gpu, **environment}, "cells": list(cells)}, path)
    return str(path)


def test_repeats_give_their_median_and_hide_no_failure():
    times = [{"us": 9.0}, {"us": 1.0}, {"us": 2.0}]
    assert results.median(times) == {"us": 2.0}
    assert results.median([*times, {"error": "the process died"}]) == {"error": "the process died"}


def test_the_mean_is_geometric_and_the_worst_cell_is_named():
    cells = [cell("a", kjit=1, sglang=8), cell("b", kjit=4, sglang=2)]
    found = summary.compare(cells, "sglang")
    assert found.mean == pytest.approx(2)
    assert (found.worst, found.worst_case) == (0.5, "b")


def test_cells_that_one_side_did_not_run_stay_out_of_the_mean():
    cells = [
        cell("a", kjit=1, sglang=3),
        cell("b", kjit=1, sglang={"error": "refuses"}),
        cell("c", kjit={"error": "broke"}, sglang=1),
        cell("d", "gemm", kjit=-0.1, sglang=1),
    ]
    found = summary.compare(cells, "sglang")
    assert (found.mean, found.cells) == (pytest.approx(3), 1)


def test_a_wrong_output_is_a_failure_and_stays_out_of_the_mean():
    wrong, right = cell("a", kjit={"us": 1, "wrong": 1}, sglang=9), cell("b", kjit={"us": 1, "wrong": 0}, sglang=3)
    assert summary.compare([wrong, right], "sglang").mean == pytest.approx(3)
    assert summary.kjit_failed([wrong])
    assert not summary.kjit_failed([right])


def test_a_row_has_both_arrangements(tmp_path, capsys):
    ours, theirs = {"us": 4, "noise_us": 0.12, "wrong": 9}, {"us": 5, "noise_us": 0.2}
    cells = [cell("a", kjit=2, sglang=3, limit=1.9), cell("a", "gemm", kjit=ours, sglang=theirs)]
    assert main(["tables", write(tmp_path / "run.json", *cells)]) == 0
    printed = capsys.readouterr().out
    assert "| grid | a | 2.00 | 3.00 | 1.50x | 95% | 4.00! | 5.00 | 1.25x | 5.0% |" in printed
    assert "kjit gave a wrong output (!) [grid a, 9 wrong]" in printed


def test_merging_never_forms_a_ratio_across_runs(tmp_path, capsys):
    old = write(tmp_path / "old.json", cell("a", kjit=4, sglang=8), cell("b", kjit=1, sglang=3))
    new = write(tmp_path / "new.json", cell("a", kjit=2))
    assert main(["tables", old, new]) == 0
    printed = capsys.readouterr().out
    assert "| grid | a | 2.00 | - | - |" in printed
    assert "| grid | b | 1.00 | 3.00 | 3.00x |" in printed


def test_runs_on_different_cards_are_not_merged(tmp_path, capsys):
    paths = [write(tmp_path / f"{gpu}.json", cell("a", kjit=1), gpu=gpu) for gpu in ("A100", "H100")]
    assert main(["tables", *paths]) == 2
    assert "different cards: A100 and H100" in capsys.readouterr().err


def test_variants_are_set_against_the_peers_times_in_the_base(tmp_path, capsys):
    base = [cell("a", kjit=4, sglang=8), cell("b", kjit=2, sglang=4), cell("not rerun", kjit=1, sglang=50)]
    paths = [
        write(tmp_path / "base.json", *base),
        write(tmp_path / "wide.json", cell("a", kjit=1), cell("b", kjit=2)),
        write(tmp_path / "deep.json", cell("a", kjit={"us": 2, "wrong": 3})),
    ]
    assert main(["compare", *paths]) == 0
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[1:]] == [
        "case µs base wide deep",
        "a 8.00 2.00x 8.00x 4.00x!",
        "b 4.00 2.00x 2.00x -",
        "= store grid 2.00x 4.00x -",
        "- store: kjit gave a wrong output (!) [grid a, 3 wrong] in deep",
    ]


def test_a_run_is_not_resumed_with_another_version_of_sglang():
    runs = [{"environment": {"gpu": "H100", "SGLang": version}, "cells": []} for version in ("1.0", "1.1")]
    with pytest.raises(ValueError, match=r"different versions of SGLang: 1\.0 and 1\.1"):
        results.merge(runs)


@pytest.mark.parametrize("content", ["{", "[]", json.dumps({"cells": []})])
def test_a_foreign_file_is_refused_by_name(tmp_path, capsys, content):
    path = tmp_path / "other.json"
    path.write_text(content)
    assert main(["tables", str(path)]) == 2
    assert "other.json is not a results file" in capsys.readouterr().err


def test_the_chart_is_an_svg_that_shows_the_means(tmp_path):
    pytest.importorskip("matplotlib")
    cells = [cell("a", kjit=2, sglang=3), cell("a", "gemm", kjit=4, sglang=5)]
    chart = tmp_path / "chart.svg"
    assert main(["chart", write(tmp_path / "run.json", *cells), "-o", str(chart)]) == 0
    assert ElementTree.parse(chart).getroot().tag.endswith("svg")
    assert "1.50x" in chart.read_text()
    assert "1.25x" in chart.read_text()


def server(variant, seconds, builds, step_us, timed=True):
    figures = {"first_reply_s": seconds, "nvcc_builds": [{}] * builds, "decode": {"1": {"graph_us": step_us}}}
    return {"case": "small" if timed else "untimed", "variant": variant, "timed": timed, **figures}


def test_the_chart_sets_each_timed_server_against_stock(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    chart, path = tmp_path / "chart.svg", tmp_path / "server.json"
    command = ["chart", write(tmp_path / "run.json", cell("a", kjit=2, sglang=3)), "--server", str(path)]
    servers = [server("stock", 120, 7, 1100), server("kjit", 50, 0, 1000), server("kjit", 9, 0, 9, timed=False)]
    host = {"gpu": "H100", "versions": {"sglang": "1.0.1"}, "lacks": ["flashinfer"]}
    path.write_text(json.dumps({"environment": host, "servers": servers}))
    assert main([*command, "-o", str(chart)]) == 0
    for text in ("50 s, 2.40x", "1000 µs, 1.10x", "<!--  7 -->", "Without flashinfer"):
        assert text in chart.read_text()
    assert "untimed" not in chart.read_text()

    path.write_text(json.dumps({"environment": host, "servers": servers[1:]}))
    assert main([*command, "-o", str(chart)]) == 2
    assert "server.json is not a complete results file" in capsys.readouterr().err


def test_no_chart_is_written_without_the_peer(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    chart = tmp_path / "chart.svg"
    assert main(["chart", write(tmp_path / "run.json", cell("a", kjit=2)), "-o", str(chart)]) == 2
    assert "nothing to draw" in capsys.readouterr().err
    assert not chart.exists()
