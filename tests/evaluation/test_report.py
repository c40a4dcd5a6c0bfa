from predictor.evaluation.report import format_report


def test_the_report_formats_percentages_and_escapes_control_characters():
    text = format_report({"savings": 0.5, "interval": [0.25, 0.75], "by_domain": {"\x1b[2J": {"top_1": 1.0}}})
    assert "25.0% to 75.0%" in text
    assert "100.0%" in text
    assert "\x1b" not in text


def test_a_table_aligns_its_columns_and_keeps_the_formatting_of_its_cells():
    table = {"0": {"queries": 12, "mean_ms": 1.5}, "5+": {"queries": 3, "mean_ms": 20.0, "fill": 0.5}}
    assert format_report({"by_prefix_length": table}).splitlines() == [
        "by prefix length",
        "      queries    mean ms    fill",
        "--  ---------  ---------  ------",
        "0          12       1.50       -",
        "5+          3      20.00   50.0%",
    ]
