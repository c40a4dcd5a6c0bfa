"""Download a model from the Hugging Face Hub. No other module in the package uses the internet."""

import errno
import hashlib
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors
from tqdm import tqdm

from predictor.errors import ModelError
from predictor.model.convert import list_weight_files, read_config

RETRY_DELAYS_SECONDS = (1, 2, 4, 8, 15, 30)  # one minute in total; a Retry-After header overrides each
MAX_RETRY_DELAY_SECONDS = 300  # the Hub's rate limits use five-minute windows


class DownloadError(ModelError):
    """A download failed, but may succeed if it is retried."""


@contextmanager
def download_model(
    repository: str, revision: str, file_hashes: Mapping[str, str], directory: Path
) -> Iterator[Path]:
    """Download `revision` of the model in `repository` into `directory`, and yield that directory.

    The caller must hold the model's lock. The directory is deleted on exit, except after a `DownloadError`,
    an `OSError` or an interrupt, so that the next attempt can reuse the completed files. The files of a
    rejected model are deleted.

    `file_hashes` maps the name of each file to download to its expected SHA-256. If it is empty, the
    configuration, tokenizer and weights are downloaded without verification.
    """
    downloader = _Downloader(repository, revision, directory)
    is_resumable = False
    try:
        if file_hashes:
            downloader.download_verified_files(file_hashes)
        else:
            downloader.download_unverified_files()
        yield directory
    except DownloadError, OSError, KeyboardInterrupt:
        is_resumable = True
        raise
    finally:
        if not is_resumable:
            shutil.rmtree(directory, ignore_errors=True)


@dataclass(frozen=True)
class _Downloader:
    """Downloads files from one revision of a Hub repository into a local directory."""

    repository: str
    revision: str
    directory: Path

    def download_verified_files(self, file_hashes: Mapping[str, str]) -> None:
        """Download and verify each file in `file_hashes`, unless it exists with the expected SHA-256."""
        for name, expected_hash in file_hashes.items():
            path = self.directory / name
            if _compute_sha256(path) == expected_hash:
                continue
            self._download_file(name)
            if _compute_sha256(path) != expected_hash:
                path.unlink()
                raise DownloadError(f"{name} from {self.repository} has the wrong SHA-256; try again")

    def download_unverified_files(self) -> None:
        """Download the repository's config.json, tokenizer files and safetensors weights."""
        self._download_file("config.json")
        read_config(self.directory)  # rejects an unsupported model before gigabytes of it are downloaded
        for name in ("tokenizer.json", "tokenizer.model", "model.safetensors.index.json"):
            self._download_file(name, required=False)
        for path in list_weight_files(self.directory):
            self._download_file(path.name)

    def _download_file(self, name: str, *, required: bool = True) -> None:
        """Download the file `name`, translating the Hub client's exceptions into `ModelError`.

        HTTP 404 is ignored unless the file is `required`.
        """
        repository = self.repository
        try:
            self._download_with_retries(name)
        except hub_errors.GatedRepoError:
            raise ModelError(f"{repository} is gated: accept its terms, then run `hf auth login`") from None
        except hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError:
            raise ModelError(f"{repository} is not a file, a directory or an accessible repository") from None
        except hub_errors.HfHubHTTPError as error:
            status = error.response.status_code  # mirrors send 404 without the Hub's X-Error-Code header
            if required or status != HTTPStatus.NOT_FOUND:
                cause = f"the Hub returned {status} {error.response.reason_phrase}"
                if _is_transient_status(status):
                    cause += "; try again later, and completed files will not be downloaded again"
                raise DownloadError(f"cannot download {name} from {repository}: {cause}") from None
        except Exception as error:  # the client propagates the exceptions of whichever transport it uses
            if isinstance(error, OSError) and (error.filename or error.errno == errno.ENOSPC):
                raise  # a file system error, which `acquire_lock` reports
            raise DownloadError(
                f"cannot download {repository}: {_describe_root_cause(error)}. Connect to the internet and "
                f"run `predictor model get {repository}` once, or copy a GGUF file here and use --model"
            ) from error

    def _download_with_retries(self, name: str) -> None:
        """Download the file `name`, retrying with exponential backoff after HTTP 429 or 5xx."""
        for default_delay in (*RETRY_DELAYS_SECONDS, None):
            try:
                # With no network this request fails immediately, but the download would retry for 30 seconds.
                hub.get_hf_file_metadata(hub.hf_hub_url(self.repository, name, revision=self.revision))
                hub.hf_hub_download(
                    self.repository,
                    name,
                    revision=self.revision,
                    local_dir=self.directory,
                    tqdm_class=tqdm if sys.stderr else None,
                )
                return
            except hub_errors.HfHubHTTPError as error:
                status = error.response.status_code
                if default_delay is None or not _is_transient_status(status):
                    raise
                retry_after = error.response.headers.get("retry-after", "")
                delay_seconds = default_delay
                if retry_after.isdecimal():
                    delay_seconds = min(int(retry_after), MAX_RETRY_DELAY_SECONDS)
                if sys.stderr:
                    tqdm.write(f"The Hub returned {status}; retrying in {delay_seconds} s", sys.stderr)
                time.sleep(delay_seconds)


def _compute_sha256(path: Path) -> str | None:
    """Return the hexadecimal SHA-256 of the file at `path`, or None if there is no such file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_transient_status(status: int) -> bool:
    return status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def _describe_root_cause(error: BaseException) -> str:
    """Return the first line of the innermost cause of `error`, such as a DNS or certificate failure."""
    while error.__cause__:
        error = error.__cause__
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
