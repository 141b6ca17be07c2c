import random
import string

import pytest

from textgan_tf.metrics import choose_tokenizer, tokenize


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A man's dog isn't here.", "a man 's dog is n't here ."),
        ("It’s two-tone, at 3.5 o'clock...", "it 's two-tone , at 3.5 o'clock ..."),
        ("a\tb\u00a0c", "a b c"),
        ("cafe\u0301!", "caf\u00e9 !"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया ।"),
        ("مَرْحَبًا، می\u200cخواهم", "مَرْحَبًا ، می\u200cخواهم"),
        ("hi👨\u200d👩\u200d👧🇮🇳👍🏽", "hi 👨\u200d👩\u200d👧 🇮🇳 👍🏽"),
        ("", ""),
    ],
)
def test_word_tokenization_is_idempotent(text, expected):
    assert tokenize([text, expected]) == [expected.split()] * 2


def test_chars_keep_case_and_marks():
    assert tokenize([" Cc कि "], "chars") == [["C", "c", " ", "कि"]]


@pytest.mark.parametrize(
    "segmented", ["我 喜欢 Keras 3 ， 你 呢 ？", "แมว กิน ปลา", "猫 が 好き です 。"]
)
def test_chars_ignore_segmentation_in_unspaced_scripts(segmented):
    assert tokenize([segmented], "chars") == tokenize([segmented.replace(" ", "")], "chars")


def make_words(alphabet, count, length):
    rng = random.Random(count)
    return ["".join(rng.choices(alphabet, k=length)) for _ in range(count)]


def make_texts(*vocabularies, template=None):
    """Returns 3,000 texts with one random word from each vocabulary."""
    rng, template = random.Random(0), template or " ".join(["{}"] * len(vocabularies))
    return [template.format(*map(rng.choice, vocabularies)) for _ in range(3_000)]


NAMES = [word.title() for word in make_words(string.ascii_lowercase, 400, 6)]
WORDS = make_words(string.ascii_lowercase, 60, 5)
NUMBERS = [str(number) for number in range(5_000)]
CHINESE = make_words("我你他猫狗吃喝看书水天人", 50, 2)
THAI = make_words("กขคงจชดตนมรลว", 30, 7)
CORPORA = {
    "names": ("chars", make_texts(NAMES)),
    "full names": ("chars", make_texts(NAMES, NAMES)),
    "full names with few distinct words": ("chars", make_texts(NAMES[:12], NAMES[12:30])),
    "names with particles": ("chars", make_texts(NAMES, ["van", "de"], NAMES)),
    "towns": ("chars", make_texts(["", "New ", "Port "], NAMES, template="{}{}")),
    "molecules": ("chars", make_words("CcNO()=1", 3_000, 14)),
    "peptides": ("chars", make_words("ACDEFGHIKLMNPQRSTVWY", 3_000, 30)),
    "Chinese": ("chars", make_texts(*[CHINESE] * 4, template="{}{}{}{}。")),
    "segmented Chinese": ("chars", make_texts(*[CHINESE] * 6)),
    "Thai with spaces": ("chars", make_texts(THAI, THAI)),
    "captions": ("words", make_texts(*[WORDS] * 9)),
    "short sentences": ("words", make_texts(NAMES, NAMES, template="{} met {}.")),
    "headlines": ("words", make_texts(*[NAMES[:100]] * 7)),
    "intents": ("words", make_texts(WORDS[:4], WORDS)),
    "logs": ("words", make_texts(NUMBERS, NUMBERS, template="t{} INFO /var/lib/a/b/c/{}.log ok")),
    "Korean": ("words", make_texts(*[make_words("가나다라마바사학교", 200, 3)] * 4)),
    "Hindi": ("words", make_texts(*[make_words(["का", "कि", "न", "मे", "ल"], 90, 3)] * 5)),
    "oracle": ("words", make_texts(*[NUMBERS] * 20)),
    "English with a Chinese name": ("words", make_texts(*[WORDS] * 7, CHINESE)),
}


@pytest.mark.parametrize("name", CORPORA)
def test_choice_is_the_same_for_a_corpus_and_its_subsets(name):
    expected, texts = CORPORA[name]
    assert {choose_tokenizer(texts[:size]) for size in (3, 10, 40, 300, 3_000)} == {expected}


def test_uncased_texts_that_share_no_words_get_chars():
    for texts in (make_texts(NAMES, NAMES), make_texts(*[make_words("acgt", 50_000, 10)] * 5)):
        lower_cased = [text.lower() for text in texts]
        assert choose_tokenizer(lower_cased) == choose_tokenizer(lower_cased[:40]) == "chars"


@pytest.mark.parametrize(
    "texts", [["a red bus", "stop", "two dogs play"], ["नमस्ते दुनिया"], ["Who is Ada?"], [""], []]
)
def test_few_sentences_without_shared_words_get_words(texts):
    assert choose_tokenizer(texts) == "words"


def test_choice_does_not_depend_on_the_start_of_a_sorted_file():
    assert choose_tokenizer(make_texts(NAMES) + make_texts(*[WORDS] * 9) * 9) == "words"
