"""Writes a profile to a file, whole or not at all."""

import errno
import os
import stat
from contextlib import suppress

from stillframe.sampler import formats
from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats import files
from stillframe.sampler.model.data import ProfileData


class Output:
    def __init__(self, path: str, as_given: bool = False) -> None:
        """Fails now if the file could not be written later. `as_given` allows any extension, for `write_encoded`."""
        self.path = path
        self._extension = os.path.splitext(path)[1] if as_given else self.format.extension
        self._real = os.path.realpath(os.path.expanduser(path))
        try:
            if os.path.isdir(self._real):
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
            if os.path.exists(self._real) and not os.access(self._real, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            with suppress(FileNotFoundError):
                os.stat(self._real)  # raises if the name is too long
            if not self._is_special():
                files.create(trial := files.scratch_beside(self._real), b"\0")
                os.unlink(trial)
        except OSError as error:
            raise ProfileError(f"cannot write {path}: {error.strerror}. Choose another place.") from None

    @property
    def format(self) -> formats.Format:
        return formats.format_of(self.path)

    def write(self, profile: ProfileData) -> None:
        self.write_encoded(self.format.encode(profile))

    def write_encoded(self, data: bytes) -> None:
        try:
            if self._is_special():
                with open(self._real, "wb") as file:
                    file.write(data)
            else:
                # Labels can be secrets, so a file that was private stays so.
                mode = stat.S_IMODE(os.stat(self._real).st_mode) if os.path.exists(self._real) else 0o666
                files.replace(self._real, data, mode)
        except OSError as error:
            raise ProfileError(f"cannot write {self.path}: {error.strerror}. {self._rescue(data)}") from None

    def _is_special(self) -> bool:
        """Whether the path is a pipe or a device, which must be written to and never replaced."""
        return os.path.exists(self._real) and not os.path.isfile(self._real)

    def _rescue(self, data: bytes) -> str:
        """Tries to save the data in the temporary directory. Returns the remedy that ends the error message."""
        import tempfile

        try:
            path = os.path.join(tempfile.gettempdir(), f"stillframe-{os.urandom(6).hex()}{self._extension}")
            files.create(path, data, 0o600)
        except OSError:
            return "Free some space or choose another place, and try again."
        return f"The profile was saved as {path} instead."
