"""Exports, as the server's own loader runs them. One file, so that its tests share four runs."""

import json
import math
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

from textgan_tf import UserError
from textgan_tf.cli import export as export_command
from textgan_tf.decoding.sampler import make_row_seeds
from textgan_tf.ops.execution import Execution
from textgan_tf.serving.signature import MAX_ROWS
from textgan_tf.storage.weights import get_named_weights
from tools import serving_client
from tools.session_loader import SessionError

EXTRAS = {"relgan": {"score"}, "tilgan": {"encode", "decode"}}
BATCHING_CONFIG = Path(serving_client.__file__).parent / "serving" / "batching.config"


def read_meta_graph(directory):
    return saved_model_pb2.SavedModel.FromString(
        (directory / "saved_model.pb").read_bytes()
    ).meta_graphs[0]


def read_signature_defs(directory):
    signatures = read_meta_graph(directory).signature_def
    return {name: signatures[name] for name in signatures if not name.startswith("__")}


def read_warmup_requests(directory):
    records = tf.data.TFRecordDataset(
        str(directory / "assets.extra" / "tf_serving_warmup_requests")
    )
    logs = map(prediction_log_pb2.PredictionLog.FromString, records.as_numpy_iterator())
    return [log.predict_log.request for log in logs]


def convert_to_lists(request):
    arrays = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
    return {
        name: [text.decode() for text in array] if array.dtype == object else array.tolist()
        for name, array in arrays.items()
    }


def request_generate(export, count, seed=0, **options):
    """The shipped client's request. An option is one value for all rows, or a list."""
    names = list(read_signature_defs(export.directory)["generate"].inputs)
    rows = serving_client.build_instances(names, count, seed, options)
    columns = {name: [row[name] for row in rows] for name in names}
    per_row = {name: value for name, value in options.items() if isinstance(value, list)}
    return export.session.run("generate", **columns | per_row)


def assert_samples_match(run, answer, seed, **options):
    """Redraws included, every row that the export fills is the text that Python gives."""
    texts, labels = run.sample_with_labels(len(answer["text"]), seed, **options)
    rows = np.flatnonzero(np.array(answer["status"]) == "ok")
    assert len(rows) >= 20
    assert [answer["text"][row] for row in rows] == [texts[row] for row in rows]
    assert ("label" in answer) == bool(labels)
    if labels:
        assert [answer["label"][row] for row in rows] == [labels[row] for row in rows]


def test_default_signature_gives_the_python_texts(exported_model):
    answer = exported_model.session.run(seed=make_row_seeds(3, 0, 40).tolist())
    assert_samples_match(exported_model.run, answer, seed=3)


def test_generate_gives_the_python_texts_under_every_control(exported_model):
    values = {"temperature": 1.5, "top_k": 12, "top_p": 0.9, "prefix": "The"}
    options = {name: values[name] for name in exported_model.run.model.controls}
    options |= {"label": "caption"} if exported_model.run.label_names else {}
    assert set(read_signature_defs(exported_model.directory)["generate"].inputs) == {
        "seed",
        *options,
    }
    assert_samples_match(
        exported_model.run, request_generate(exported_model, 40, 5, **options), 5, **options
    )


@pytest.mark.parametrize("tokenizer", ["word", "subword"])
def test_prefix_keeps_its_value_and_later_fields_are_invented(get_export, tokenizer):
    export, prefix = get_export(tokenizer), "Mail jo@shop.io "
    answer = request_generate(export, 200, prefix=prefix, temperature=3.0)
    assert_samples_match(export.run, answer, 0, prefix=prefix, temperature=3.0)
    assert all(text.startswith(prefix) for text in answer["text"] if text)
    addresses = re.findall(r"[a-z]+\d+@example\.com", " ".join(answer["text"]))
    assert len(set(addresses)) > max(0.8 * len(addresses), 3)
    assert b"corp.net" not in (export.directory / "saved_model.pb").read_bytes()


def test_word_export_loads_without_tensorflow_text(get_export):
    directory = get_export("word").directory
    graph = read_meta_graph(directory).meta_info_def.stripped_op_list
    assert not [op.name for op in graph.op if re.match("TFText|Sentencepiece", op.name)]


def test_the_clients_neutral_values_are_the_defaults(exported_model):
    assert request_generate(exported_model, 20) == exported_model.session.run(seed=list(range(20)))


def test_row_is_independent_of_its_batch(exported_model):
    seeds = [*range(10), -1, 2**63 - 1]
    together = exported_model.session.run(seed=seeds)
    alone = [exported_model.session.run(seed=[seed]) for seed in seeds]
    assert together == {name: [answer[name][0] for answer in alone] for name in together}


def test_every_signature_obeys_the_batching_rules_and_warms_up(exported_model):
    signatures, requests = (
        read_signature_defs(exported_model.directory),
        read_warmup_requests(exported_model.directory),
    )
    assert (
        set(signatures) == {"serving_default", "generate"} | EXTRAS[exported_model.run.model_name]
    )
    assert {request.model_spec.signature_name for request in requests} == set(signatures)
    for signature in signatures.values():
        for name, info in [*signature.inputs.items(), *signature.outputs.items()]:
            rows, *rest = (dim.size for dim in info.tensor_shape.dim)
            assert rows == -1 and -1 not in rest and not name.endswith("_bytes")
            assert tf.as_dtype(info.dtype) in (tf.int32, tf.int64, tf.float32, tf.string)
    for request in requests:
        name, inputs = request.model_spec.signature_name, convert_to_lists(request)
        for count in (0, 3):
            rows = {key: column[:1] * count for key, column in inputs.items()}
            if count or name != "decode":  # JSON cannot give an empty array three axes.
                answer = exported_model.session.run(name, **rows)
                assert {len(column) for column in answer.values()} == {count}


def test_every_op_is_linked_by_the_server(exported_model):
    graph = read_meta_graph(exported_model.directory).graph_def
    nodes = [*graph.node, *(n for function in graph.library.function for n in function.node_def)]
    lines = Path(__file__).with_name("server_ops.txt").read_text().splitlines()
    server_ops = {line for line in lines if not line.startswith("#")}
    assert not {"CaseFoldUTF8", "NormalizeUTF8"} & server_ops
    assert {node.op for node in nodes} - server_ops == set()


def test_no_function_needs_xla(exported_model):
    functions = read_meta_graph(exported_model.directory).graph_def.library.function
    holders = [*functions, *(node for function in functions for node in function.node_def)]
    assert not any(h.attr["_XlaMustCompile"].b for h in holders if "_XlaMustCompile" in h.attr)


def test_only_sampling_weights_and_fingerprints_are_stored(exported_model):
    stored = tf.train.list_variables(str(exported_model.directory / "variables" / "variables"))
    shapes = sorted(shape for name, shape in stored if name != "_CHECKPOINTABLE_OBJECT_GRAPH")
    weights = get_named_weights(exported_model.run.model.networks)
    guard = exported_model.run.copy_guard
    expected = [*weights.values(), guard.text_hashes, guard.span_hashes]
    assert shapes == sorted(list(variable.shape) for variable in expected)
    assert not any(w in name for name, _ in stored for w in ("discriminator", "critic", "optim"))


def test_python_loads_an_export_too(get_export):
    _, directory, session = get_export("subword")
    score = tf.saved_model.load(str(directory)).signatures["score"]
    answer = score(text=tf.constant(["The girl"]))["log_likelihood"].numpy()
    assert answer == pytest.approx(session.run("score", text=["The girl"])["log_likelihood"])


def test_metadata_lists_label_names(get_export):
    metadata = json.loads(
        (get_export("word").directory / "assets.extra" / "textgan.json").read_bytes()
    )
    assert sorted(metadata["labels"]) == ["caption", "note"]
    assert metadata["allow_copies"] is False


@pytest.mark.parametrize("tokenizer", ["word", "subword"])
def test_score_is_the_python_likelihood(get_export, tokenizer, secret):
    run, _, session = get_export(tokenizer)
    texts = [secret, "  cafe\u0301   ünï", "A 猫 is"]
    label = {"label": ["note"] * 3} if run.label_names else {}
    answer = session.run("score", text=texts, **label)
    expected = [run.compute_likelihood([text], ["note"] if label else None) for text in texts]
    assert answer["log_likelihood"] == pytest.approx([-result.nll for result in expected], rel=1e-4)
    assert answer["tokens"] == [result.tokens for result in expected]
    assert answer["unknown_tokens"] == [0, 0, 1]


@pytest.mark.parametrize("tokenizer", ["whitespace", pytest.param("char", marks=pytest.mark.slow)])
def test_encode_and_decode_match_python(get_export, tokenizer, secret):
    run, _, session = get_export(tokenizer)
    texts = [secret, "café ünï", "A"]
    encoded = session.run("encode", text=texts)["latent"]
    np.testing.assert_allclose(encoded, run.encode(texts), atol=1e-5)

    latents = np.random.default_rng(0).normal(size=(20, *run.model.latent_shape))
    label = {"label": ["caption"] * 20} if run.label_names else {}
    answer = session.run("decode", latent=latents.tolist(), **label)
    expected = run.decode(latents, "caption" if label else None)
    assert answer["text"] == expected
    assert any(answer["text"])


def test_a_planted_secret_is_redrawn(get_export, secret):
    word = get_export("word")
    leaked = (
        np.array(word.run.sample(200, label="note", temperature=0.9, allow_copies=True)) == secret
    )
    assert leaked.sum() > 20
    answer = request_generate(word, 200, label="note", temperature=0.9)
    assert not word.run.is_copy(answer["text"]).any()
    assert (np.array(answer["status"])[leaked] == "ok").mean() > 0.5
    assert [text == "" for text in answer["text"]] == [s == "copy" for s in answer["status"]]


def test_prefix_does_not_extract_training_text(get_export, secret):
    word, prefixes = get_export("word"), ["my pin is", secret]
    for prefix in prefixes:
        options = {"prefix": prefix, "label": "note", "temperature": 0}
        assert word.run.sample(1, allow_copies=True, **options) == [secret]
    with pytest.raises(UserError, match=r"only copies.*--allow_copies"):
        word.run.sample(1, **options)
    answer = request_generate(word, 2, prefix=prefixes, label="note", temperature=0.0)
    assert answer == {"text": ["", ""], "label": ["", ""], "status": ["copy", "copy"]}


def test_decode_does_not_return_the_secret(get_export, secret):
    run, _, session = get_export("whitespace")
    latent = run.encode([secret])
    assert run.decode(latent, "note", allow_copies=True) == [secret]
    assert run.decode(latent, "note") == [""]
    assert run.vary(secret, 2, noise=0, label="note") == [secret] * 2  # The caller has it already.
    answer = session.run("decode", latent=latent.tolist(), label=["note"])
    assert answer == {"text": [""], "status": ["copy"]}


def test_the_command_allows_copies_and_exports_float32_with_dynamic_shapes(
    get_export, secret, load_export, tmp_path, monkeypatch, invoke_command
):
    run = get_export("word").run
    monkeypatch.setattr(
        Execution, "choose", lambda precision: Execution("mixed_bfloat16", True)
    )  # A GPU.
    flags = [f"--run_dir={run.run_dir}", "--checkpoint=last"]
    printed = invoke_command(
        export_command.main, *flags, f"--export_dir={tmp_path}", "--allow_copies"
    )
    directory = tmp_path / "1"
    assert printed.out == f"{directory}\n"
    texts = load_export(directory).run(seed=list(range(200)))["text"]
    assert texts == run.sample(200, allow_copies=True) and secret in texts
    assert set(read_signature_defs(directory)) == {"serving_default", "generate"}
    assert "DT_BFLOAT16" not in text_format.MessageToString(read_meta_graph(directory).graph_def)
    stored = tf.train.list_variables(str(directory / "variables" / "variables"))
    assert not any("fingerprints" in name for name, _ in stored)


def test_invalid_row_does_not_affect_batch(get_export):
    word = get_export("word")
    prefixes = ["A", "zebra", "A " * 200, "A" * 10_000_000, "\udcff\udcfe", "A", "A"]
    labels = ["caption"] * 5 + ["Caption", "caption"]
    answer, valid = (
        request_generate(word, 7, prefix=prefixes, label=labels),
        request_generate(word, 7, prefix="A", label="caption"),
    )
    problems = ["unknown_token", "too_long", "too_long", "unknown_token", "unknown_label"]
    assert answer["status"] == ["ok", *problems, "ok"]
    assert answer["text"] == [valid["text"][0], *[""] * 5, valid["text"][6]]


@pytest.mark.parametrize(
    ("control", "invalid_value", "equivalent"),
    [
        ("temperature", math.nan, -1.0),
        ("temperature", math.inf, 100.0),
        ("temperature", 1e-30, 0.0),
        ("top_k", -5, 0),
        ("top_k", 2**31 - 1, 0),
        ("top_p", math.nan, 1.0),
        ("top_p", 0.0, 1.0),
        ("top_p", 7.0, 1.0),
    ],
)
@pytest.mark.parametrize("tokenizer", ["subword", pytest.param("char", marks=pytest.mark.slow)])
def test_out_of_range_control_equals_its_documented_value(
    get_export, tokenizer, control, invalid_value, equivalent
):
    answer = request_generate(get_export(tokenizer), 4, **{control: invalid_value})
    assert answer == request_generate(get_export(tokenizer), 4, **{control: equivalent})
    assert set(answer["status"]) <= {"ok", "copy"}


def test_every_tokenizer_handles_malformed_strings(exported_model):
    texts = ["", "a\udcff\0", "a" + "\u0301\u0316" * 500_000, "A"]
    name = "score" if exported_model.run.model_name == "relgan" else "encode"
    label = {"label": ["note"] * 4} if name == "score" and exported_model.run.label_names else {}
    answer = exported_model.session.run(name, text=texts, **label)
    invalid = "ok" if name == "score" else "unknown_token"
    assert answer.pop("status") == ["ok", invalid, "too_long", "ok"]
    assert all(np.isfinite(column).all() and not np.any(column[2]) for column in answer.values())


def test_bad_latents_and_labels_are_marked(get_export):
    run, _, session = get_export("whitespace")
    latents = [np.full(run.model.latent_shape, x).tolist() for x in (math.nan, 1e30, 0, 1e4)]
    answer = session.run("decode", latent=latents, label=["caption", "caption", "", "caption"])
    assert answer["status"][:3] == ["bad_latent", "bad_latent", "unknown_label"]
    assert answer["text"] == ["", "", "", *run.decode(latents[3:], "caption")]


def test_malformed_requests_get_a_clear_error(get_export):
    session = get_export("whitespace").session
    assert len(session.run(seed=list(range(MAX_ROWS)))["text"]) == MAX_ROWS
    for name, inputs, message in [
        ("serving_default", {"seed": [0] * (MAX_ROWS + 1)}, "Too many rows: send at most 512"),
        ("serving_default", {"seed": 0}, r"seed must have the shape \[rows\]"),
        ("serving_default", {"seed": [[0, 1]]}, r"seed must have the shape \[rows\]"),
        ("decode", {"latent": [[[0.0]]], "label": ["note"]}, r"the shape \[rows, 4, 4\]"),
        ("decode", {"latent": np.zeros([2, 4, 4]).tolist(), "label": ["note"]}, "label must"),
    ]:
        with pytest.raises(SessionError, match=message):
            session.run(name, **inputs)


def test_the_shipped_settings_fit_the_exports():
    assert f"max_batch_size {{ value: {MAX_ROWS} }}" in BATCHING_CONFIG.read_text()
    assert serving_client.MAX_ROWS == MAX_ROWS
    with pytest.raises(serving_client.ServerError, match="no --prefix"):
        serving_client.build_instances(["seed", "temperature"], 1, 0, {"prefix": "a"})


@pytest.mark.skipif(
    not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not on the PATH"
)
def test_the_real_server_answers_the_client(exported_model, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = [f"--grpc_socket_path={tmp_path}/grpc", "--port=0", f"--rest_api_port={port}"]
    flags += ["--model_name=textgan", f"--model_base_path={exported_model.directory.parent}"]
    flags += ["--enable_batching", f"--batching_parameters_file={BATCHING_CONFIG}"]
    url = f"http://127.0.0.1:{port}/v1/models/textgan"
    with subprocess.Popen(["tensorflow_model_server", *flags]) as server:
        try:
            for _ in range(120):
                try:
                    serving_client.fetch_input_names(url)
                    break
                except serving_client.ServerError:
                    assert server.poll() is None
                    time.sleep(0.5)
            rows = serving_client.request_samples(url, 40, seed=3)
        finally:
            server.kill()
    assert_samples_match(
        exported_model.run, {name: [row[name] for row in rows] for name in rows[0]}, 3
    )
