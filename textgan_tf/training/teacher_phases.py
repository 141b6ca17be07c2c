"""Adds --teacher to a run: embeddings, a fine-tuning phase, and distillation."""

import dataclasses

from textgan_tf.data.corpus import Corpus
from textgan_tf.decoding.model import Model
from textgan_tf.storage.progress import TEACHER, PhaseSchedule
from textgan_tf.teacher.embeddings import initialize_embeddings
from textgan_tf.teacher.language_model import Teacher, compute_frequencies, count_tokens_by_label
from textgan_tf.training.distillation import Distillation
from textgan_tf.training.phase_policies import PhasePolicy
from textgan_tf.training.phases import Report, TrainingSpec
from textgan_tf.training.selection import Criterion, Scores

# Distillation can lengthen texts by 15%, and its pre-trained checkpoint is a poor fallback.
TEACHER_CRITERION = Criterion("teacher_score", "the teacher's score", max_length_deviation=0.25)
_TEACHER_TIME_SHARE = 0.45  # Of a time budget, after pre-training.


def add_teacher(training: TrainingSpec, model: Model, corpus: Corpus) -> TrainingSpec:
    """Returns `training` with a teacher phase, and with distillation as its adversarial phase.

    It also initializes the model's embeddings, which a checkpoint or --init_from then overwrites.
    A run with a reward takes only those.

    Raises:
        UserError: If the teacher cannot be loaded, or cannot read the corpus.
    """
    # Importing KerasHub takes a second, which a run without a teacher does not need.
    from textgan_tf.teacher.loading import load_pretrained_model

    config, execution = model.config, model.execution
    token_counts = count_tokens_by_label(corpus.train, corpus.shape)
    frequencies = compute_frequencies(token_counts)
    pretrained = load_pretrained_model(
        config.teacher, corpus.tokenizer, frequencies, corpus.shape, execution.precision
    )
    initialize_embeddings(model.get_token_tables(), pretrained.input_table, frequencies)
    if not config.uses_distillation:
        return training
    teacher = Teacher(pretrained, token_counts, execution.static_shapes)
    steps = Distillation(model, teacher, corpus, training.pretrain.validate)
    return dataclasses.replace(
        training, teacher=steps.teacher_phase, adversarial=steps.generator_phase
    )


@dataclasses.dataclass
class TeacherPolicy(PhasePolicy):
    """Fine-tunes the teacher. The model does not change, so there is no checkpoint to select."""

    name = TEACHER
    checkpoint_names = ()
    learning_rate_flags = "--teacher_learning_rate"

    @property
    def time_share(self) -> float:
        return _TEACHER_TIME_SHARE

    @property
    def main_score(self) -> str:
        return "teacher_nll"

    def get_validation_interval(self, schedule: PhaseSchedule) -> int:
        return schedule.schedule_steps

    def validate(self) -> Report:
        return self.step_runner.phase.validate()

    def select_checkpoint_names(self, scores: Scores) -> tuple[str, ...]:
        return ()

    def finish_phase(self) -> Report:
        self.step_runner.phase.finish()
        return {}
