"""The `compute` section: where the work runs. No stage depends on it, so a change reruns none."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from cxrgate.data.settings import Section
from cxrgate.errors import InputError, suggest

PLACEHOLDER = "{processes}"
ON_THIS_MACHINE = [
    *("torchrun", "--standalone", "--local-addr=127.0.0.1"),
    *(f"--nproc-per-node={PLACEHOLDER}", "--no-python"),
]


class Compute(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` is `cuda` if torch sees one."""
    processes: dict[str, PositiveInt] = Field(default_factory=dict)
    """By model, how many processes, and so GPUs, it gets. The default is 1."""
    launcher: list[str] = Field(default_factory=list)
    """The command that starts them, in place of torchrun on this machine."""
    checkpoint_minutes: NonNegativeFloat = 5
    """How often training saves its state, besides at every validation."""

    @property
    def _launcher_is_fixed(self) -> bool:
        """Whether the launcher sets its own number of processes, having no `PLACEHOLDER`."""
        return bool(self.launcher) and not any(PLACEHOLDER in word for word in self.launcher)

    def launcher_of(self, model: str) -> list[str]:
        """Give the command that starts this model's processes, or nothing for the one at hand."""
        if self._launcher_is_fixed:
            return [] if model in self.processes else self.launcher
        processes = self.processes.get(model, 1)
        command = self.launcher or (ON_THIS_MACHINE if processes > 1 else [])
        return [word.replace(PLACEHOLDER, str(processes)) for word in command]

    def check_batches(
        self, batch_sizes: Mapping[str, int], running: str | None = None, *, launched: int = 1
    ) -> None:
        """Check every model at once, so that no fault waits behind another's training.

        `launched` is the number of processes that were started for the model that is `running`.
        """
        for model in self.processes.keys() - batch_sizes.keys():
            raise InputError(
                f'compute.processes: there is no model "{model}". {suggest(model, batch_sizes)}'
            )
        for model, films in batch_sizes.items():
            is_alike = running and self.launcher_of(model) == self.launcher_of(running)
            processes = launched if is_alike else self.processes.get(model, 1)
            if films % processes:
                raise InputError(
                    f"models.{model}.recipe.batch_size: {films} films cannot be shared evenly by "
                    f"{processes} processes.\nMake it a multiple of {processes}, or give {model} "
                    "another number under compute.processes."
                )

    @model_validator(mode="after")
    def _demand_a_place_for_the_number(self) -> Self:
        if self._launcher_is_fixed and max(self.processes.values(), default=1) > 1:
            raise ValueError(
                f"the launcher has no place for a model's number of processes. Write {PLACEHOLDER} "
                f'in it, as in "--ntasks-per-node={PLACEHOLDER}".'
            )
        return self
