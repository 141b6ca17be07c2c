"""One process's work on a run: build or restore the networks, train, and summarize."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from textgan_tf.base.console import log_message
from textgan_tf.data.memory import MEMORY_DATASET, MemoryTexts
from textgan_tf.data.writers import write_texts
from textgan_tf.decoding.copy_guard import CopyGuard
from textgan_tf.decoding.model import Model
from textgan_tf.decoding.sampler import Sampler
from textgan_tf.ops.execution import prepare_gpus_for_training
from textgan_tf.ops.randomness import seed_initializers
from textgan_tf.storage.checkpoints import Checkpoints
from textgan_tf.storage.copy_guard import build_copy_guard
from textgan_tf.storage.custom_components import rebuild_layers
from textgan_tf.storage.progress import ADVERSARIAL, PRETRAIN, TEACHER
from textgan_tf.storage.run_directory import RunDirectory
from textgan_tf.training import final_summary, resuming
from textgan_tf.training.batches import create_index_sampler
from textgan_tf.training.budget import TimeBudget
from textgan_tf.training.callbacks import CallbackRunner, TrainingView
from textgan_tf.training.cluster import Cluster
from textgan_tf.training.components import Components
from textgan_tf.training.loop import TrainingLoop
from textgan_tf.training.phase_policies import AdversarialPolicy, PhasePolicy, PretrainPolicy
from textgan_tf.training.phases import TrainingBuilder
from textgan_tf.training.reward_function import RewardFunction
from textgan_tf.training.reward_phase import REWARD_CRITERION, RewardPolicy, RewardTraining
from textgan_tf.training.run_setup import RunSetup
from textgan_tf.training.selection import BLEU_CRITERION, CheckpointSelector
from textgan_tf.training.settings import TrainSettings
from textgan_tf.training.state import TrainingState
from textgan_tf.training.step_runner import StepRunner
from textgan_tf.training.summaries import SummaryWriter
from textgan_tf.training.teacher_phases import TEACHER_CRITERION, TeacherPolicy, add_teacher

_WRITTEN_SAMPLE_COUNT = 100
_MAX_TEACHER_EPOCHS = 2  # More would make the teacher memorize a small file.


class Session:
    def __init__(
        self,
        model_class: type[Model],
        build_training: TrainingBuilder,
        config: TrainSettings,
        directory: RunDirectory,
        components: Mapping[str, Any],
        memory_texts: MemoryTexts | None = None,
    ) -> None:
        """Reads the corpus and any stored run, and builds the networks. It writes nothing."""
        self.directory, self.cluster = directory, Cluster(config.strategy)
        prepare_gpus_for_training()
        self._setup = setup = RunSetup(
            model_class, config, directory, components, memory_texts, self.cluster
        )
        self.config = config = setup.config
        self.corpus, self._manifest = setup.corpus, setup.manifest
        serialized, loss_name = self._manifest.components, self._manifest.settings["gan_loss"]
        with self.cluster.strategy.scope(), seed_initializers(config.seed):
            layers = rebuild_layers(serialized, model_class.part_name)
            self.model = model_class(config, self.corpus.shape, setup.execution, layers)
            self.components = Components.from_arguments(setup.arguments, serialized, loss_name)
            self.training = build_training(self.model, self.corpus, self.components)
            if config.teacher:
                self.training = add_teacher(self.training, self.model, self.corpus)

        tokenizer = self.corpus.tokenizer
        self.sampler = Sampler(
            self.model, tokenizer, self._manifest.labels, setup.sample_filter, setup.transitions
        )
        guard = build_copy_guard(self._manifest, tokenizer, setup.hashes.texts, setup.hashes.spans)
        self.selector = CheckpointSelector(
            self.sampler,
            self.corpus,
            guard,
            select_by=config.select_by,
            quality_checks=config.quality_checks,
            uses_oracle=config.uses_oracle,
            criterion=TEACHER_CRITERION if self.training.teacher else BLEU_CRITERION,
        )
        reward = self.components.reward
        self._reward = None if reward is None else self._add_reward(reward, serialized, guard)

        if self.components.discriminator:
            layers = layers | {"discriminator": self.components.discriminator}
        checkpoints = Checkpoints(directory, self.model.migrate_weights)
        self.state = TrainingState(self.training, checkpoints, self.cluster.is_chief, layers)
        if stored := setup.stored:
            self.state.restore_last_checkpoint()
            resuming.check_pretraining_length(config, stored, self.state.progress, directory)
        elif setup.parent:
            setup.parent.copy_weights(self.model)

    def train(self, start_time: float, callbacks: Sequence[Any] = ()) -> None:
        """Trains to the end. `start_time` is the command's start, from `time.monotonic`."""
        progress, cluster = self.state.progress, self.cluster
        self._setup.check_workers_agree(progress)
        view = TrainingView(progress, self.training.networks, self._sample_texts)
        callback_runner, policies = CallbackRunner(callbacks, view), self._build_policies()
        if self.components.extra_loss and self.config.adversarial_iterations:
            policies[-1].step_runner.trace()  # Any error in it appears before pre-training.
        if self._reward:
            self._reward.check_function()
        summary_writer = None
        if cluster.is_chief:
            self._setup.write_files()
            summary_writer = SummaryWriter(self.directory, progress, self._setup.build_hparams())
        log_message(self.corpus.description)
        log_message(f"Training on {cluster.description} in {self.model.execution.precision}.")
        if progress.checkpoints:
            log_message(f"Resuming from {progress.position}.")
        budget = TimeBudget(self.config.max_minutes, start_time, progress.seconds, cluster)
        loop = TrainingLoop(self.state, cluster, budget, summary_writer, callback_runner)
        callback_runner.begin_training(self._manifest.settings)
        is_finished = loop.run_phases(policies)
        callback_runner.end_training()
        if is_finished and cluster.is_chief:
            self._write_final_summary()
        cluster.wait_for_all()  # No worker exits before the chief has written everything.

    def create_step_runner(self, phase_name: str) -> StepRunner:
        phase, batch_size = self.training.phases[phase_name], self._manifest.settings["batch_size"]
        return StepRunner(
            phase_name,
            phase,
            self.corpus,
            self.cluster,
            batch_size,
            self.config.seed,
            create_index_sampler(self.config, self.corpus.train, phase_name),
        )

    def _add_reward(
        self, function: RewardFunction, serialized: dict[str, Any], guard: CopyGuard
    ) -> RewardTraining:
        """Replaces the adversarial phase and the criterion that selects its checkpoints."""
        model = self.model
        with self.cluster.strategy.scope(), seed_initializers(self.config.seed):
            layers = rebuild_layers(serialized, model.part_name)
            reference = type(model)(self.config, model.shape, model.execution, layers)
        reward = RewardTraining(
            function, self.training, reference, self.sampler, self.corpus, guard, self.cluster
        )
        self.training = dataclasses.replace(self.training, adversarial=reward.phase)
        self.selector.criterion = REWARD_CRITERION
        return reward

    def _sample_texts(self, count: int, allow_copies: bool = False) -> list[str]:
        selector = self.selector
        return (selector.sample_texts if allow_copies else selector.sample_without_copies)(count)

    def _build_policies(self) -> list[PhasePolicy]:
        config, settings = self.config, self._manifest.settings
        steps_per_epoch = len(self.corpus.train) / settings["batch_size"]
        shared = self.state, self.selector, self.cluster
        create_adversarial_policy = (
            functools.partial(RewardPolicy, reward=self._reward)
            if self._reward
            else AdversarialPolicy
        )
        policies: list[PhasePolicy] = [
            PretrainPolicy(
                self.create_step_runner(PRETRAIN),
                math.ceil(settings["pretrain_epochs"] * steps_per_epoch),
                *shared,
                steps_per_epoch=steps_per_epoch,
                early_stopping=bool(config.early_stopping),
                budget_share=self._get_pretraining_share(),
            ),
            create_adversarial_policy(
                self.create_step_runner(ADVERSARIAL),
                config.adversarial_iterations,
                *shared,
                validation_interval=config.validate_every,
                early_stopping=bool(config.adversarial_early_stopping),
                selection_start=config.selection_start,
            ),
        ]
        if self.training.teacher:
            steps = min(config.teacher_steps, math.ceil(_MAX_TEACHER_EPOCHS * steps_per_epoch))
            steps = steps if config.adversarial_iterations else 0
            policies.insert(1, TeacherPolicy(self.create_step_runner(TEACHER), steps, *shared))
        return policies

    def _get_pretraining_share(self) -> float:
        """Returns pre-training's share of a time budget."""
        if not self.config.adversarial_iterations:
            return 1.0
        return 0.15 if self.training.teacher else 0.7

    def _write_final_summary(self) -> None:
        config, records = self.config, self.state.progress.checkpoints
        self.state.load_weights("best")
        samples = self.selector.sample_without_copies(_WRITTEN_SAMPLE_COUNT)
        write_texts(self.directory.samples, samples, multiline=self.corpus.tokenizer.multiline)
        needs_reference_file = bool(config.train_file) or config.dataset == MEMORY_DATASET
        sections = (
            final_summary.format_samples(samples),
            final_summary.format_selection(
                records, self.selector, config.default_temperature, config.adversarial_iterations
            ),
            final_summary.format_next_commands(self.directory.path, needs_reference_file),
        )
        log_message("\n".join(sections))
