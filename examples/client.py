"""A Python client for `predictor serve`, using only the standard library.

python examples/client.py http://127.0.0.1:8765 "Could you close the wi"
"""

import json
import sys
import uuid
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit


class Client:
    def __init__(self, url: str) -> None:
        self.connection = HTTPConnection(urlsplit(url).netloc, timeout=5)
        self.session = uuid.uuid4().hex  # one for each text being typed

    def call(self, method: str, **fields: Any) -> Any:
        """Call `method` with `fields`, and return its response. Raise `RuntimeError` for an error."""
        body = json.dumps({"session": self.session, **fields}).encode()
        self.connection.request("POST", f"/v1/{method}", body, {"Content-Type": "application/json"})
        response = json.load(self.connection.getresponse())
        if "error" in response:
            raise RuntimeError(response["error"])
        return response


def pick(text: str, prediction: Any, index: int) -> str:
    """Return `text` after inserting the suggestion at `index` of `prediction`, with its trailing space."""
    word = prediction["suggestions"][index]["text"]
    space_before = " " if prediction["space_before"] else ""
    space_after = "" if word[-1] in "'’‘ʼ´`" else " "  # a French "l'" joins the next word
    return f"{text.removesuffix(prediction['prefix'])}{space_before}{word}{space_after}"


if __name__ == "__main__":
    url, text = sys.argv[1:]
    prediction = Client(url).call("predict", text=text, limit=5)
    print([suggestion["text"] for suggestion in prediction["suggestions"]])
    if prediction["suggestions"]:
        print(pick(text, prediction, 0))
