from textgan_tf.evaluation.reports.table import format_results


def make_result(run_dir, warnings=(), **scores):
    protocol = {"run_dir": run_dir, "tokenizer": "words", "metrics": {}}
    return {**scores, "warnings": warnings, "left_out": {}, "protocol": protocol}


def test_comparison_has_a_column_per_run_and_the_mean_and_std():
    results = [
        make_result("a", bleu_4=0.1, copied_share=0.0, nll=2.0),
        make_result("b", ["Copying"], bleu_4=0.2, copied_share=0.3),
        make_result("c", bleu_4=0.3, copied_share=0.0),
    ]
    lines = [" ".join(line.split()) for line in format_results(results).splitlines()]
    assert lines[:4] == [
        "a b c Mean Std",
        "BLEU, n=4 0.1000 0.2000 0.3000 0.2000 0.1000",
        "Copied texts 0.00% 30.00% 0.00% 10.00% 17.32%",
        "Held-out NLL 2.0000",
    ]
    assert "WARNING (b) Copying" in lines
