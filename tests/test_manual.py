"""Runs the manual's examples, and checks its flags, links and code references.

Each page runs from top to bottom in an empty directory. Input files and runs that it names but
does not create are generated. A block after the line `<!-- not run: REASON -->` is not run.
"""

import ast
import contextlib
import csv
import dataclasses
import functools
import io
import json
import pkgutil
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from pathlib import Path
from unittest import mock
from urllib.parse import unquote

import nbformat
import pytest
import tensorflow as tf
from markdown_it import MarkdownIt

import relgan_tf
import textgan_tf
import tilgan_tf
from textgan_tf import api
from textgan_tf.data import demo
from textgan_tf.data.demo import generate_demo_texts
from textgan_tf.evaluation import loading

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
ENTRY_POINTS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]
FLAG_PATTERN = r"(?<![\w-])--([a-z]\w*)"
SERVER_FLAGS = {"rest_api_timeout_in_ms"}  # Of TF Serving, and in no example.
LABELS = ("lost_card", "refund")


@functools.cache
def parse_page(path):
    return MarkdownIt().enable("table").parse(path.read_text("utf-8"))


def list_inline_tokens(page):
    return [child for token in parse_page(ROOT / page) for child in token.children or ()]


def list_blocks(page):
    """Returns (language, source, is_runnable) for each fenced block."""
    tokens = parse_page(ROOT / page)
    return [
        (token.info, token.content, not tokens[index - 1].content.startswith("<!-- not run:"))
        for index, token in enumerate(tokens)
        if token.type == "fence"
    ]


def list_command_lines(language, source):
    lines = source.replace("\\\n", " ").splitlines()
    if language == "console":
        return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return lines if language == "sh" else []


def get_program(line):
    """Returns the project's command or the tool's module that `line` starts, or None."""
    if match := re.match(r"python3? (?:-m (tools\.[\w.]+)|(tools/[\w/]+)\.py)", line):
        return match[1] or match[2].replace("/", ".")
    return next((name for name in ENTRY_POINTS if line.split()[:1] == [name]), None)


def run_program(program, *arguments):
    """Runs a command or a tool in this process, and returns its standard output."""
    with (
        mock.patch.object(sys, "argv", [program, *arguments]),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        try:
            if program in ENTRY_POINTS:
                pkgutil.resolve_name(ENTRY_POINTS[program])()
            else:
                runpy.run_module(program, run_name="__main__", alter_sys=True)
        except SystemExit as system_exit:
            assert not system_exit.code, f"{shlex.join(sys.argv)}\n{system_exit.code}"
    return output.getvalue()


@functools.cache
def get_flags(program):
    """Returns the flag names that `program --help` defines, without those that it only mentions."""
    definitions = re.findall(r"^  --(\[no\])?(\w+)", run_program(program, "--help"), re.MULTILINE)
    negated_names = {f"no{name}" for is_boolean, name in definitions if is_boolean}
    return {"help", "flagfile", *(name for _, name in definitions), *negated_names}


def list_shell_lines(page):
    return [line for block in list_blocks(page) for line in list_command_lines(*block[:2])]


@pytest.fixture(scope="module")
def all_flags():
    """The flags of all commands, and of every other program that the manual's examples start."""
    flags = SERVER_FLAGS.union(*map(get_flags, ENTRY_POINTS))
    for line in (line for page in PAGES for line in list_shell_lines(page)):
        program = get_program(line)
        flags.update(get_flags(program) if program else re.findall(FLAG_PATTERN, line))
    return flags


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("page", PAGES)
def test_flags_exist(page, all_flags):
    spans = [token.content for token in list_inline_tokens(page) if token.type == "code_inline"]
    unknown_flags = []
    for line in list_shell_lines(page) + spans:
        if (program := get_program(line)) or line.startswith("--"):
            flags = get_flags(program) if program else all_flags
            names = re.findall(FLAG_PATTERN, line.split(" #")[0])
            unknown_flags += [f"--{name} in `{line}`" for name in names if name not in flags]
    assert unknown_flags == []


def list_anchors(path):
    """Returns the anchors that GitHub generates for the headings of a Markdown file."""
    tokens = parse_page(path)
    titles = [
        "".join(child.content for child in tokens[index + 1].children)
        for index, token in enumerate(tokens)
        if token.type == "heading_open"
    ]
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def list_symbols(node):
    """Returns the functions, classes, variables and members that a module or class defines."""
    symbols = set()
    for child in node.body:
        if isinstance(child, ast.ClassDef):
            members = list_symbols(child)
            symbols |= {child.name, *members, *(f"{child.name}.{name}" for name in members)}
        elif isinstance(child, ast.FunctionDef):
            symbols.add(child.name)
        elif isinstance(child, ast.Assign | ast.AnnAssign):
            targets = child.targets if isinstance(child, ast.Assign) else [child.target]
            symbols.update(map(ast.unparse, targets))
    return symbols


def find_link_error(page_path, url, code_text=None):
    """Returns why a relative link is broken, or None. `code_text` is a link text in backticks."""
    file_name, _, anchor = unquote(url).partition("#")
    target = page_path.parent / file_name if file_name else page_path
    if not target.exists():
        return f"{url}: no such file"
    if anchor and (target.suffix != ".md" or anchor not in list_anchors(target)):
        return f"{url}: no such heading"
    if code_text and target.suffix == ".py" and not file_name.endswith(code_text):
        symbol = re.sub(r"^\w+gan_tf\.|\(.*", "", code_text)
        if symbol not in list_symbols(ast.parse(target.read_text("utf-8"))):
            return f"{url}: does not define {symbol}"
    return None


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_relative_links_resolve(page):
    tokens, errors = list_inline_tokens(page), []
    for index, token in enumerate(tokens):
        url = token.attrGet("href") or token.attrGet("src")
        if url and "://" not in url:
            is_code = token.type == "link_open" and tokens[index + 1].type == "code_inline"
            errors.append(find_link_error(ROOT / page, url, is_code and tokens[index + 1].content))
    assert list(filter(None, errors)) == []


@pytest.mark.parametrize("page", PAGES)
def test_source_paths_exist(page):
    spans = [token.content for token in list_inline_tokens(page) if token.type == "code_inline"]
    paths = [span for span in spans if re.fullmatch(r"(\w+gan_tf|tools|tests)/[\w/.]*", span)]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_broken_links_are_detected(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## Table 2: `best` run\n")
    (tmp_path / "cell.py").write_text("class Cell:\n    def call(self): ...\n")
    assert find_link_error(page, "#table-2-best-run") is None
    assert find_link_error(page, "cell.py", "Cell.call") is None
    assert "no such file" in find_link_error(page, "other.md")
    assert "no such heading" in find_link_error(page, "page.md#table-2")
    assert "does not define" in find_link_error(page, "cell.py", "Cell.build")


@functools.cache
def list_quoted_texts():
    """Returns the prefixes and sentences in the examples, whose words the runs have to know."""
    sources = "".join(source for page in PAGES for _, source, _ in list_blocks(page))
    return re.findall(r"""(?:[=([]|, )["']([A-Za-z][A-Za-z ,.?]*)["']""", sources)


def write_input_file(path):
    """Writes captions, different for each file name, in the format of the suffix."""
    captions = generate_demo_texts(100, sum(path.name.encode()))
    texts = [" ".join(caption.split()[:6]) for caption in captions]  # Short texts decode faster.
    texts += [f"{text} {end}" for text in list_quoted_texts() for end in ("a", "b", "c", "d")]
    rows = [
        {"text": text, "label": LABELS[index % 2], "category": LABELS[index % 2]}
        for index, text in enumerate(texts)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".txt":
            file.writelines(f"{text}\n" for text in texts)
        elif path.suffix == ".jsonl":
            file.writelines(f"{json.dumps(row)}\n" for row in rows)
        else:
            writer = csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",")
            writer.writerows([rows[0].keys(), *(row.values() for row in rows)])


@pytest.fixture(scope="module")
def tiny_workloads(make_tiny_settings):
    """Shortens every training to one step of a tiny model, and every evaluation to 50 samples."""
    run_training = api.run_training

    def run_tiny_training(config, run_dir, **components):
        settings = make_tiny_settings(config.model_name, train_file=config.train_file)
        for name in config.find_inapplicable_settings(components):
            settings.pop(name, None)
        settings |= {"pretrain_epochs": 0.01, "adversarial_iterations": 0, "max_minutes": None}
        tf.config.run_functions_eagerly(True)  # One step takes less time than tracing it.
        try:
            run_training(dataclasses.replace(config, **settings), run_dir, **components)
        finally:
            tf.config.run_functions_eagerly(False)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(api, "run_training", run_tiny_training)
        patch.setattr(loading, "NUM_SAMPLES", 50)
        yield


@pytest.fixture(scope="module")
def get_run_dir(tiny_workloads, tmp_path_factory):
    """get_run_dir(page, name): the directory of a run that can stand for runs/NAME."""
    train_file = tmp_path_factory.mktemp("manual") / "texts.csv"
    write_input_file(train_file)

    @functools.cache
    def train_once(config):
        run_dir = tmp_path_factory.mktemp("manual") / "run"
        api.run_training(config, run_dir)
        return run_dir

    def get_directory(page, name):
        package = tilgan_tf if name == "latent" or "tilgan" in page else relgan_tf
        label_column = "label" if name == "intents" else None
        return train_once(package.Config(train_file=train_file, label_column=label_column))

    return get_directory


SLOW_PAGES = {f"docs/{name}.md" for name in ("augmenting", "evaluation", "tilgan", "training")}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] if page in SLOW_PAGES else [])
        for page in PAGES
        if page != "docs/extending.md"
    ],
)
def test_examples_run(page, get_run_dir, monkeypatch, tmp_path):
    """tests/test_extending.py runs docs/extending.md, at its full size."""
    monkeypatch.chdir(tmp_path)
    namespace = {"relgan_tf": relgan_tf, "textgan_tf": textgan_tf, "tilgan_tf": tilgan_tf}

    def create_inputs(source):
        source = re.sub(r"--output_file=\S+", "", source)
        for name in re.findall(r"""[="']([\w/-]+\.(?:txt|csv|tsv|jsonl))\b""", source):
            if not Path(name).exists() and not name.startswith(("/", "runs/")):
                write_input_file(Path(name))
        is_training = re.search(r"-train |textgan_tf\.train\(", source)
        pattern = r"""init_from="?runs/([\w-]+)""" if is_training else r"runs/([\w-]+)"
        for name in re.findall(pattern, source):
            if not Path("runs", name).exists():
                shutil.copytree(get_run_dir(page, name), Path("runs", name))

    for language, source, is_runnable in list_blocks(page):
        if is_runnable and language == "python":
            create_inputs(source)
            exec(compile(source, page, "exec"), namespace)
        for line in list_command_lines(language, source):
            if is_runnable and get_program(line) in ENTRY_POINTS:
                create_inputs(line)
                words = shlex.split(line, comments=True)
                if words[-2:-1] == [">"]:
                    Path(words[-1]).write_text(run_program(*words[:-2]), "utf-8")
                else:
                    run_program(*words)


@pytest.mark.slow
def test_notebook_runs_and_has_no_stored_outputs(tiny_workloads, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "generate_demo_texts", lambda _, seed: generate_demo_texts(150, seed))
    notebook = nbformat.read(ROOT / "examples" / "dataframe.ipynb", as_version=4)
    nbformat.validate(notebook)
    namespace, values = {}, []
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        assert (cell.outputs, cell.execution_count) == ([], None)
        module = ast.parse(cell.source)
        # As in Jupyter, a final expression is the cell's value.
        last = module.body.pop().value if isinstance(module.body[-1], ast.Expr) else None
        exec(compile(module, cell.id, "exec"), namespace)
        values.append(last and eval(ast.unparse(last), namespace))
    images = [value._repr_png_() for value in values if hasattr(value, "savefig")]
    assert [image[1:4] for image in images] == [b"PNG"] * 2
    assert namespace["samples"].label.value_counts().to_dict() == {"plural": 10, "other": 10}
    assert Path("report.html").stat().st_size > 0
    assert len(values[-1]) == 3 and all(values[-1])
