#!/usr/bin/python3
"""Start Onboard, the on-screen keyboard, with predictor's suggestions and learning.

Run it with the system's Python, where Onboard is installed. It takes Onboard's command-line options. Onboard
shows its own suggestions while predictor loads, and if predictor fails.
"""

import itertools
import json
import os
import queue
import re
import subprocess
import sys
import threading

from Onboard.OnboardGtk import OnboardGtk  # imported first, because it selects the GTK library versions

# isort: split
from Onboard import WordSuggestions
from Onboard.Config import Config
from Onboard.WPEngine import WPLocalEngine

PREDICTOR = os.environ.get("PREDICTOR_COMMAND", "predictor")
DEADLINE_MS = 300  # Onboard cannot redraw while it waits
RESPONSE_TIMEOUT_SECONDS = 1
MAX_SUGGESTION_COUNT = 32  # the largest `limit` that predictor accepts
# Onboard's beginning-of-text marker, which names the type of the input field.
TEXT_MARKER_PATTERN = re.compile(r"^<bot:\w+> ")
PROSE_MARKER = "<bot:txt>"  # an ordinary text field, as opposed to a terminal or an address bar


class StreamClient:
    """A client of a `predictor stream` child process. Its requests time out, so Onboard stays responsive."""

    def __init__(self):
        self.is_ready = False
        self._request_ids = itertools.count()
        self._responses = queue.SimpleQueue()
        self._process = subprocess.Popen(
            [PREDICTOR, "stream"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        threading.Thread(target=self._read_responses, daemon=True).start()
        self.send_request("info")  # its response arrives once the model has loaded

    def send_request(self, method, **fields):
        """Send a request for `method` with `fields`, without waiting for the response."""
        try:
            self._process.stdin.write(json.dumps({"verb": method, **fields}).encode() + b"\n")
        except BrokenPipeError:
            self.is_ready = False

    def call_method(self, method, **fields):
        """Return the response to `method`, or None if predictor is not ready, times out or fails."""
        if not self.is_ready:
            return None
        request_id = next(self._request_ids)
        self.send_request(method, id=request_id, **fields)
        try:
            while (response := self._responses.get(timeout=RESPONSE_TIMEOUT_SECONDS)).get("id") != request_id:
                pass
        except queue.Empty:
            self.is_ready = False  # until the next response arrives
            return None
        return None if "error" in response else response

    def _read_responses(self):
        """Queue each response and print each error, until the child process closes its output."""
        for line in open(self._process.stdout.fileno(), "rb", closefd=False):  # noqa: SIM115
            self._responses.put(response := json.loads(line))
            self.is_ready = True
            if "error" in response:
                print("predictor:", response["error"], file=sys.stderr)
        self.is_ready = False


class PredictorEngine(WPLocalEngine):
    """Onboard's prediction engine, backed by predictor. Onboard defines the method names."""

    def predict(self, context_line, limit=20, **options):
        """Return predictor's suggestions for `context_line`, or Onboard's if predictor does not respond."""
        text = TEXT_MARKER_PATTERN.sub("", context_line)
        suggestion_count = min(Config().wp.max_word_choices, MAX_SUGGESTION_COUNT)
        prediction = client.call_method("predict", text=text, limit=suggestion_count, deadline_ms=DEADLINE_MS)
        if not prediction:
            return super().predict(context_line, limit, **options)
        # Onboard replaces its own last fragment, which can be longer than predictor's prefix: "well-kn".
        fragment = self.get_last_context_fragment(text)
        if not fragment.endswith(prediction["prefix"]):
            return []
        leading_text = fragment.removesuffix(prediction["prefix"]) + " " * prediction["space_before"]
        return [leading_text + suggestion["text"] for suggestion in prediction["suggestions"]]

    def word_exists(self, word):
        """Return False while predictor is ready, and otherwise whether Onboard's model contains `word`.

        Onboard hides the suggestion "Will" if "will" exists, but predictor has already chosen the case.
        """
        return not client.is_ready and super().word_exists(word)

    def remove_context(self, context):
        """Make both predictor and Onboard forget the last word of `context`, a list of tokens."""
        client.send_request("forget", word=context[-1].strip())
        super().remove_context(context)


def learn_spans(strategy, spans, bot_marker="", bot_offset=None, text_domain=None):
    """Send predictor the whole words that overlap each of `spans`, the edited ranges of a text field.

    This replaces Onboard's `LearnStrategy._learn_spans`. It sends the text as typed, because in Onboard's
    tokens predictor could not detect an address or a code that it must not learn.
    """
    settings = Config().wp
    if bot_marker != PROSE_MARKER or not (settings.can_auto_learn() and settings.can_learn_new_words()):
        return
    for span in spans:
        text, start = span.get_text(), span.begin() - span.text_begin()
        end = start + span.length
        words = [word for word in re.finditer(r"\S+", text) if start < word.end() and word.start() < end]
        if span.length and words:
            client.send_request("learn", text=text[words[0].start() : words[-1].end()])


if __name__ == "__main__":
    try:
        client = StreamClient()
    except OSError as error:
        print(f"Cannot start {PREDICTOR}: {error.strerror}. Set PREDICTOR_COMMAND.", file=sys.stderr)
    else:
        WordSuggestions.WPLocalEngine = PredictorEngine
        WordSuggestions.LearnStrategy._learn_spans = learn_spans
    OnboardGtk()
