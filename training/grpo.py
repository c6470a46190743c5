"""TRL's GRPO, taken one group at a time, on samples that have been played and rewarded."""

import os
import tempfile
from collections.abc import Sequence
from typing import Any

import torch
from datasets import Dataset
from huggingface_hub import constants
from torch.nn.utils.rnn import pad_sequence
from transformers import PrinterCallback
from trl import GRPOConfig, GRPOTrainer

from protocols.models import Tokens
from training.lora import LoraModel

__all__ = ["Grpo"]


class Grpo:
    """TRL works out the advantages, the loss and its gradient.

    The optimiser is ours, since the trainer's own loop would keep its state in pickles.
    """

    def __init__(self, model: LoraModel, group_size: int, max_tokens: int, temperature: float) -> None:
        # Otherwise TRL reports each trainer to Hugging Face.
        constants.HF_HUB_DISABLE_TELEMETRY = True
        os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
        self._unused = tempfile.TemporaryDirectory()
        config = GRPOConfig(
            output_dir=self._unused.name,
            num_generations=group_size,
            per_device_train_batch_size=group_size,
            max_completion_length=max_tokens,
            temperature=temperature,
            # Dividing by a group's spread would cancel alpha wherever all of its samples are right.
            scale_rewards="none",
            # Dividing by a sample's length would be a length reward of its own.
            loss_type="dr_grpo",
            # A mixture of experts keeps its router, so there is no load to balance.
            router_aux_loss_coef=0.0,
            use_cpu=model.base.device.type == "cpu",
            bf16=False,
            gradient_checkpointing=False,
            disable_dropout=True,
            pad_to_multiple_of=None,
            report_to="none",
            disable_tqdm=True,
        )
        self._trainer = _Trainer(
            model.peft,
            reward_funcs=_played_rewards,
            args=config,
            train_dataset=Dataset.from_dict({"prompt": [""]}),
            processing_class=model.tokenizer,
            rollout_func=_played_tokens,
        )
        self._trainer.remove_callback(PrinterCallback)
        self._trainer.reader, self._trainer.current_gradient_accumulation_steps = model, 1

    def backward(self, prompt: Tokens, replies: Sequence[Tokens], rewards: Sequence[float | None]) -> list[float]:
        """Add one group's gradient to the adapter's, and return its advantages. A reward of None counts for nothing."""
        trainer = self._trainer
        trainer.group = {"prompt_ids": [[*prompt]] * len(replies), "completion_ids": [[*each] for each in replies]}
        trainer.training_step(trainer.model, [{"prompt": "", "reward": each} for each in rewards], None)
        trainer._metrics["train"].clear()  # Nothing logs these, so they would only grow.
        return [*trainer._logs["advantages"]]


class _Trainer(GRPOTrainer):  # type: ignore[misc]
    reader: LoraModel
    group: dict[str, list[list[int]]]

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Any, attention_mask: Any, logits_to_keep: int, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor, None]:
        """As TRL's own, but a group's prompt is read once and padding never. Entropies are only logged."""
        exchanges = [
            (tuple(row[:-logits_to_keep][real[:-logits_to_keep]].tolist()), tuple(reply[kept].tolist()))
            for row, real in zip(input_ids, attention_mask.bool(), strict=True)
            for reply, kept in [(row[-logits_to_keep:], real[-logits_to_keep:])]
        ]
        scores = pad_sequence(self.reader.log_probabilities(exchanges, self.temperature), batch_first=True)
        return scores, torch.zeros_like(scores), None


def _played_tokens(prompts: Sequence[str], trainer: _Trainer) -> dict[str, Any]:
    return {**trainer.group, "logprobs": None}


def _played_rewards(reward: list[float | None], **_: object) -> list[float | None]:
    return reward
