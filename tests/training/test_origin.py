"""A config records which settings are explicit."""

import copy
import dataclasses
import json
import pickle

import pytest

from relgan_tf import Config
from textgan_tf import GanLoss, UserError
from textgan_tf.api import run_training


def get_explicit_names(config):
    return config.get_origin().explicit_names


def test_constructor_keywords_are_explicit_even_with_default_values():
    assert get_explicit_names(Config()) == set()
    assert get_explicit_names(Config(seed=0, filters=7)) == {"seed", "filters"}


def test_preset_values_are_not_explicit():
    config = Config.from_preset("coco", dropout=0.1)
    assert get_explicit_names(config) == {"dropout"}
    assert config.get_origin().preset == "coco"


def test_replace_adds_exactly_its_changes_even_if_a_value_is_unchanged():
    config = dataclasses.replace(Config.from_preset("coco", seed=1), heads=Config.heads, filters=7)
    assert get_explicit_names(config) == {"seed", "heads", "filters"}
    assert config.get_origin().preset == "coco"


def test_replace_defaults_adds_no_explicit_name():
    config = Config(seed=1).replace_defaults(filters=7)
    assert (config.filters, get_explicit_names(config)) == (7, {"seed"})


def test_origin_does_not_affect_equality_hash_or_serialization():
    implicit, explicit = Config(), Config(seed=0)
    assert (implicit, hash(implicit), repr(implicit)) == (explicit, hash(explicit), repr(explicit))
    assert "origin" not in json.loads(json.dumps(dataclasses.asdict(explicit)))


def test_copies_keep_the_origin():
    config = Config(seed=1)
    for duplicate in (copy.deepcopy(config), pickle.loads(pickle.dumps(config))):
        assert get_explicit_names(duplicate) == {"seed"}


@pytest.mark.parametrize(
    ("settings", "components", "message"),
    [
        (
            {"init_checkpoint": "pretrained"},
            {},
            "init_checkpoint=pretrained .* without --init_from",
        ),
        ({"gradient_penalty": 3}, {}, "gradient_penalty=3.0 .* with --gan_loss=rsgan"),
        ({"gan_loss": "hinge"}, {"gan_loss": GanLoss(max, min)}, "with a custom gan_loss"),
        ({"gradient_penalty": 3}, {"gan_loss": GanLoss(max, min)}, "penalised=True"),
        ({"lstm_units": 8}, {}, "--lstm_units=8 has no effect"),
    ],
)
def test_new_run_rejects_an_explicit_setting_without_effect(
    settings, components, message, tmp_path
):
    with pytest.raises(UserError, match=message):
        run_training(Config(**settings), tmp_path / "run", **components)


def test_applicable_and_complete_configs_are_accepted():
    Config(gan_loss="wgan_gp", gradient_penalty=3).check_applicability({})
    Config(gradient_penalty=3).check_applicability({"gan_loss": GanLoss(max, min, True)})
    Config(**dataclasses.asdict(Config())).check_applicability({})
