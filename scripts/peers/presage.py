"""Presage 0.9.1, through its C API, with its installed configuration except that it does not learn."""

import ctypes
import ctypes.util
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from xml.etree import ElementTree

from predictor.errors import PredictorError

SYSTEM_CONFIG_PATH = Path("/etc/presage.xml")
# The callback returns a pointer to a buffer that Python keeps alive. With `c_char_p`, ctypes would leak it.
StreamCallback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)


class Presage:
    """A `presage_t` that is configured by the XML file `config_path`."""

    def __init__(self, library_name: str, config_path: Path) -> None:
        self._library = ctypes.CDLL(library_name)
        self._past_stream = ctypes.create_string_buffer(b"")
        self._future_stream = ctypes.create_string_buffer(b"")
        self._past_callback = StreamCallback(lambda _: ctypes.addressof(self._past_stream))
        self._future_callback = StreamCallback(lambda _: ctypes.addressof(self._future_stream))
        self._handle = ctypes.c_void_p()
        callbacks = self._past_callback, None, self._future_callback, None
        self._call("presage_new_with_config", *callbacks, bytes(config_path), ctypes.byref(self._handle))

    def predict(self, before: str, prefix: str) -> list[str]:
        """Return the whole words that Presage suggests for the letters `prefix` after the text `before`.

        Presage starts a new token after an apostrophe, so its "t" for "don'" is returned as "don't".
        """
        self._past_stream = ctypes.create_string_buffer((before + prefix).encode())
        array = ctypes.POINTER(ctypes.c_char_p)()
        self._call("presage_predict", self._handle, ctypes.byref(array))
        tokens = [token.decode(errors="replace") for token in takewhile(bool, (array[i] for i in count()))]
        self._library.presage_free_string_array(array)
        token_prefix = ctypes.c_char_p()
        self._call("presage_prefix", self._handle, ctypes.byref(token_prefix))
        replaced_length = len((token_prefix.value or b"").decode(errors="replace"))
        self._library.presage_free_string(token_prefix)
        return [prefix[: max(0, len(prefix) - replaced_length)] + token for token in tokens]

    def close(self) -> None:
        self._library.presage_free(self._handle)

    def _call(self, function_name: str, *arguments: object) -> None:
        if error_code := getattr(self._library, function_name)(*arguments):
            raise PredictorError(f"{function_name} failed with the error code {error_code}")


@contextmanager
def open_presage(limit: int, database_path: Path | None = None) -> Iterator[Presage]:
    """Yield a Presage with `limit` slots that repeats suggestions, learns nothing and has no user history.

    `database_path` replaces the installed English n-gram database.
    """
    library_name = ctypes.util.find_library("presage")
    if not library_name or not SYSTEM_CONFIG_PATH.is_file():
        raise PredictorError("Presage is not installed: apt-get install libpresage1v5 libpresage-data")
    with tempfile.TemporaryDirectory() as directory:
        overrides = {
            "Selector/SUGGESTIONS": limit,
            "Selector/REPEAT_SUGGESTIONS": "yes",
            "ContextTracker/ONLINE_LEARNING": "no",
            "Predictors/UserSmoothedNgramPredictor/DBFILENAME": Path(directory, "user.db"),
            "Predictors/DefaultSmoothedNgramPredictor/DBFILENAME": database_path,
        }
        config = ElementTree.parse(SYSTEM_CONFIG_PATH)
        for element_path, value in overrides.items():
            if value:
                for element in config.iterfind(element_path):
                    element.text = str(value)
        config_path = Path(directory, "presage.xml")
        config.write(config_path)
        presage = Presage(library_name, config_path)
        try:
            yield presage
        finally:
            presage.close()
