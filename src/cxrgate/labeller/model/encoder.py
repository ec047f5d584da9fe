"""The language model beneath the labeller: from a hub, a folder, or made new and tiny."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from transformers import AutoModelForMaskedLM, AutoTokenizer, RobertaConfig, RobertaTokenizer

from cxrgate.config.labeller import TINY_ENCODER
from cxrgate.errors import InputError
from cxrgate.labeller.model.windows import spaced
from cxrgate.labeller.text.words import Words

TINY_VOCABULARY = 1000


def open_language_model(name: str, reports: Iterable[Words]) -> tuple[Any, Any]:
    """Give a masked language model and its tokeniser. Only the tiny one needs the reports."""
    if name == TINY_ENCODER:
        return _tiny(reports)
    try:
        model = AutoModelForMaskedLM.from_pretrained(name, use_safetensors=True, dtype="float32")
        return model, load_tokeniser(name)
    # The hub's client reports a bad name, a missing file and a dead network each in its own way.
    except Exception as error:
        raise InputError(
            f'encoder.model: "{name}" cannot be loaded: {str(error).strip().splitlines()[0]}\n'
            "Name a masked language model with safetensors weights, or a folder that holds one."
        ) from error


def load_tokeniser(source: str | Path) -> Any:
    return AutoTokenizer.from_pretrained(source)


def _tiny(reports: Iterable[Words]) -> tuple[Any, Any]:
    texts = ("".join(map(spaced, words.spellings)) for words in reports)
    tokeniser = RobertaTokenizer().train_new_from_iterator(
        texts, TINY_VOCABULARY, show_progress=False
    )
    config = RobertaConfig(
        vocab_size=len(tokeniser),
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=128,
        max_position_embeddings=520,
        pad_token_id=tokeniser.pad_token_id,
    )
    return AutoModelForMaskedLM.from_config(config), tokeniser
