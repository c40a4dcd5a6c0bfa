"""The named public data sets: their pinned URLs, their preparation, and their cache.

Every command imports this module, so the libraries that only a download needs are imported late.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from predictor.cache import acquire_lock
from predictor.directories import get_cache_directory, write_atomically
from predictor.errors import PredictorError

DEFAULT_BASE_URL = "https://raw.githubusercontent.com"
MIRROR_VARIABLE = "PREDICTOR_DATASET_MIRROR"  # an environment variable that replaces the base URL
DOWNLOAD_TIMEOUT_SECONDS = 30
MAX_DOWNLOAD_BYTES = 16 << 20  # many times the largest file; a longer response fails the hash check
DIALOGUE_TURN_COUNT = 6


class Source(NamedTuple):
    """A public file at a fixed commit, and how it becomes a data set."""

    url_path: str
    sha256: str  # of the file as downloaded
    prepare: Callable[[bytes], bytes] = bytes
    language: str = "en"
    suffix: str = ".txt"


def select_odd_lines(data: bytes) -> bytes:
    """Return lines 1, 3, 5 and so on of `data`."""
    return b"".join(data.splitlines(keepends=True)[::2])


def convert_dev_dialogues(data: bytes) -> bytes:
    """Return, as JSON lines of `turns`, the rows of the tab-separated table `data` whose `set` is "dev"."""
    header, *rows = (line.decode("utf-8-sig", "replace").split("\t") for line in data.splitlines())
    records = (dict(zip(header, row, strict=False)) for row in rows)
    dialogues = (
        {"turns": [record[f"turn{number}"].strip() for number in range(1, DIALOGUE_TURN_COUNT + 1)]}
        for record in records
        if record["set"] == "dev"
    )
    return "".join(json.dumps(dialogue) + "\n" for dialogue in dialogues).encode()


_TATOEBA_PATH = "facebookresearch/LASER/74bc6ae7ffb7cba670fe0f428d0ede9f666fb821/data/tatoeba/v1"
SOURCES = {
    "aac-dev": Source(
        "LucasMagnana/Pictalk_PrAACT/505aea97f3e4e2945fe6ca666ce2b9f292b25b4a"
        "/datasets/aac_comm/sent_dev_aac.txt",
        "ea15844416675800787f13767b3ab94d982a656094ee1865692af7947e8ad524",
    ),
    "dialogues-dev": Source(
        "kdv123/AudioCollector/35a3d00599f9df0f2246aef3f992f2b3dc888cf0/resources/turk-dialogues.txt",
        "7bd80a8a8fe1e3ee91158072b4adc198db691f96196b27acf28ea8335507dafb",
        convert_dev_dialogues,
        suffix=".jsonl",
    ),
    "es-dev": Source(
        f"{_TATOEBA_PATH}/tatoeba.spa-eng.spa",
        "f9628cea40481e8251f0999718bd893cff0f261752f5e526b3bc20284e2ca018",
        select_odd_lines,
        "es",
    ),
    "fr-dev": Source(
        f"{_TATOEBA_PATH}/tatoeba.fra-eng.fra",
        "644172ff9642fefa9e41c29b7d6f44196518e84350dc44d4992e943c0cca92b6",
        select_odd_lines,
        "fr",
    ),
    "de-dev": Source(
        f"{_TATOEBA_PATH}/tatoeba.deu-eng.deu",
        "edfa6f75a42554df388f45891735d5e4214158a99def4b73b5908af4a3054551",
        select_odd_lines,
        "de",
    ),
}


def get_url(name: str) -> str:
    """Return the URL from which the data set `name` is downloaded."""
    base_url = os.environ.get(MIRROR_VARIABLE) or DEFAULT_BASE_URL
    return f"{base_url.rstrip('/')}/{SOURCES[name].url_path}"


def find_cached_dataset(name: str) -> Path | None:
    """Return the prepared file of the data set `name`, or None if its download is missing or corrupt.

    The network is not used. A prepared file that is missing or was modified is written again.
    """
    source, download_path = SOURCES[name], _get_download_path(name)
    if not download_path.is_file() or _compute_sha256(data := download_path.read_bytes()) != source.sha256:
        return None
    return _save_prepared_file(name, data)


def download_dataset(name: str) -> Path:
    """Download the data set `name` into the cache, and return its prepared file.

    Raises:
        PredictorError: The download failed or has the wrong hash. Nothing is stored.
    """
    from http.client import HTTPException
    from urllib.request import urlopen

    url, expected_sha256 = get_url(name), SOURCES[name].sha256
    try:
        with urlopen(url, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
            data = response.read(MAX_DOWNLOAD_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise PredictorError(
            f"cannot download {name} from {url}: {getattr(error, 'reason', error)}; "
            f"to work offline, save that file as {_get_download_path(name)}",
            code="download_failed",
        ) from None
    if (sha256 := _compute_sha256(data)) != expected_sha256:
        raise PredictorError(
            f"the download of {name} from {url} has the SHA-256 hash {sha256}, not {expected_sha256}",
            code="hash_mismatch",
        )
    _write_file(_get_download_path(name), data)
    return _save_prepared_file(name, data)


def _save_prepared_file(name: str, downloaded_data: bytes) -> Path:
    """Prepare `downloaded_data`, store it as the data set `name` unless it is cached, and return its path."""
    source = SOURCES[name]
    path, data = _get_download_path(name).with_suffix(source.suffix), source.prepare(downloaded_data)
    if not path.is_file() or path.read_bytes() != data:
        _write_file(path, data)
    return path


def _get_download_path(name: str) -> Path:
    return get_cache_directory() / "datasets" / f"{name}.download"


def _write_file(path: Path, data: bytes) -> None:
    with acquire_lock(path), write_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


def _compute_sha256(data: bytes) -> str:
    import hashlib

    return hashlib.sha256(data).hexdigest()
