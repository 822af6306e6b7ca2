import numpy as np
from sklearn import metrics

from tests.report import examples
from tests.report.browser.tab import PHONE


def test_two_models_get_a_verdict_on_the_first_screen_and_in_every_row(tab):
    table = examples.clicks()
    old, new = (metrics.roc_auc_score(table["clicked"][25:], table[name][25:]) for name in ("p_old", "p_new"))
    tab.show(examples.binary_in_full)
    assert all(tab.is_on_screen(tab.find(part)) for part in ("#verdict", ".dropped", ".tile"))
    passed, better, _, weakest, *_ = tab.texts(".answers li")
    assert passed.startswith("The run failed 1 of 2 gates")
    assert better.startswith(f"challenger is better than champion on ROC AUC: {new:.4f} against {old:.4f}")
    assert weakest.startswith("challenger is weakest where country = BR")
    assert tab.texts(".change")[0] == f"{new - old:+.4f} better"
    verdicts = [row["Verdict"] for row in tab.rows("Differences: challenger minus champion")]
    assert verdicts == [text.split()[1] for text in tab.texts(".change")]
    # A higher AUC and a lower loss are better, so the first panel says so on its right and the third on its left.
    sides = tab.run(
        """const middle = (element) => element.getBoundingClientRect().x + element.getBoundingClientRect().width / 2;
        const words = [...arguments[0].querySelectorAll(".annotation-text")].filter((e) => e.textContent == "better");
        return words.map((word) => middle(word) > middle(arguments[0]) ? "right" : "left")""",
        tab.card("Differences at a glance"),
    )
    assert sides[:3] == ["right", "right", "left"]


def test_what_changed_and_where_it_is_worst_are_on_the_first_screen_and_in_tables(tab):
    _, then, now = (rows for _, rows in examples.payments().dropna().groupby("day"))
    before, after = (metrics.roc_auc_score(rows.fraud, rows.score) for rows in (then, now))
    segment = now.query("country == 'BR' and device == 'tablet'")
    tab.show(examples.watched)
    assert tab.is_on_screen(tab.find(".answers"))
    answers = " ".join(tab.texts(".answers li"))
    assert f"ROC AUC has got worse: from {before:.4f} to {after:.4f}" in answers
    assert f"Labels are pending for {5000 - len(now):,} rows" in answers
    (worst,) = tab.rows("Problem slices")
    assert {f"{len(segment)}", f"{metrics.log_loss(segment.fraud, segment.score):.4f}"} <= {*worst.values()}
    assert {"Scores now and before", "Measured and estimated"} <= {*tab.texts("h3")}


def test_seven_failed_gates_are_all_reached_from_the_banner_on_a_phone(tab):
    table = examples.clicks()
    false_positives = np.sum((table["p_old"] >= 0.5) & (table["clicked"] == 0))
    tab.show(examples.seven_failed_gates, PHONE)
    assert tab.texts(".gates code") == examples.SEVEN_GATES
    assert tab.run("return [...verdict.querySelectorAll('ul')].every((list) => list.scrollHeight <= list.clientHeight)")
    lines = tab.texts(".gates li > div")
    assert all("got " in line for line in lines)
    assert lines[5] == f"fp <= 100 got {false_positives:,} (at threshold 0.5)"
    tab.click("Show 4 more")
    assert tab.is_on_screen(tab.card("Failed checks"))
    got = {row["Where"]: row["Got"] for row in tab.rows("Failed checks") if row["Gate"] == "brier <= 0.01"}
    squares = (table["clicked"] - table["p_old"]) ** 2
    assert got == {
        f"country = {name}": f"{squares[table['country'] == name].mean():.4f}" for name in examples.COUNTRIES
    }


def test_rare_positives_are_counted_up_front_and_their_calibration_is_spread_out(tab):
    positives = examples.frauds()["fraud"].sum()
    tab.show(examples.rare_positives, PHONE)
    assert tab.is_on_screen(tab.find("#verdict"))
    assert tab.texts(".answers li")[-1].startswith(f"The base rate is 0.2%: {positives} of 100,000 rows are positive.")
    places = "return [...arguments[0].querySelectorAll('.point')].map((dot) => dot.getBoundingClientRect().x)"
    across = tab.run(places, tab.card("Calibration"))
    assert len(across) == 10
    assert np.diff(across).min() > 7


def test_tiles_matrix_and_threshold_chart_follow_the_operating_point(tab):
    label, score = examples.frauds().values()
    _, recalls, thresholds = metrics.roc_curve(label, score, drop_intermediate=False)
    called = score >= thresholds[np.argmax(recalls >= 0.8)]
    tab.show(examples.rare_positives, PHONE)
    tiles = dict(zip(tab.texts(".tile h3"), tab.texts(".tile b"), strict=True))
    assert tiles["Recall at recall >= 0.8"] == f"{metrics.recall_score(label, called):.4f}"
    cells = tab.texts(".heatmap-label .line:first-child", tab.card("Confusion matrix at recall >= 0.8"))
    assert sorted(cells) == sorted(f"{count:,}" for count in metrics.confusion_matrix(label, called).ravel())
    assert tab.texts(".annotation-text", tab.card("Metrics against threshold")) == ["recall >= 0.8", "threshold 0.5"]


def test_several_tasks_share_one_verdict_and_each_is_a_click_away(tab):
    tab.show(examples.other_tasks)
    assert tab.texts("h1, .banner > strong") == ["Evaluation of 3 tasks", "FAILED: 1 of 2 gates, in price"]
    assert tab.is_on_screen(tab.find("#verdict"))
    tab.click("Ranking, feed")
    feed = tab.find("article:nth-of-type(2)")
    assert tab.is_on_screen(tab.find(".tiles", feed))
    tab.click("All metrics", feed)
    assert tab.is_on_screen(tab.find("section:last-child h2", feed))
