"""Why a file gives no film. This module loads no decoder, so any code may name a fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cxrgate.errors import InputError
from cxrgate.imaging.tags import RULED_OUT

NOT_A_RADIOGRAPH = "not a radiograph"
FOR_PROCESSING = "for processing"
OUR_OWN_OUTPUT = "made by cxrgate"
SET_ASIDE = {
    NOT_A_RADIOGRAPH,
    FOR_PROCESSING,
    OUR_OWN_OUTPUT,
    *(reason for *_, reason in RULED_OUT),
}
"""The reasons for which a sound file is left out. Any PACS export has some of them."""


@dataclass(frozen=True)
class Fault:
    """Why a file gives no film. `reason` is one of a few phrases, and may be counted in public."""

    reason: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})" if self.detail else self.reason


NAME_NOT_UTF8 = Fault("name not in UTF-8", "rename the file, or unpack its archive again as UTF-8")


class UnreadableFilmError(InputError):
    def __init__(self, name: object, fault: Fault) -> None:
        super().__init__(name, fault)
        self.fault = fault

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.fault}.\nExport the film again as DICOM, PNG, JPEG or TIFF."


class RefusedError(Exception):
    """Carries a fault's reason and detail to where the file's name is known."""


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Turn whatever goes wrong with a film's file into an error that names it."""
    try:
        yield
    except RefusedError as error:
        raise UnreadableFilmError(name, Fault(*error.args)) from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise UnreadableFilmError(name, Fault("no such file")) from error
    except PermissionError as error:
        raise UnreadableFilmError(name, Fault("no permission to read")) from error
    # The codecs share no base class, and a damaged file can make them raise nearly anything.
    except Exception as error:
        detail = " ".join(str(error).split()).rstrip(".")
        raise UnreadableFilmError(name, Fault("truncated or damaged", detail)) from error
