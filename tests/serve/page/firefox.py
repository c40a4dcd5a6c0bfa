"""A client for Firefox's Marionette protocol, because Playwright drives only its own build of Firefox."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager

from tests.serve.backends import TIMEOUT_SECONDS
from tests.serve.page.driver import wait_until

ELEMENT_KEY = "element-6066-11e4-a52e-4f735466cecf"  # WebDriver's JSON key for an element reference


class MarionetteClient:
    def __init__(self, connection):
        self.connection = connection
        self.receive_packet()  # the handshake
        self.send_command("NewSession")

    def receive_packet(self):
        """Read one packet, framed as LENGTH:JSON, and return its parsed value."""
        length = int(b"".join(iter(lambda: self.connection.read(1) or b":", b":")))
        return json.loads(self.connection.read(length))

    def send_command(self, command, **parameters):
        """Send the WebDriver command `command`, and return its result."""
        body = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self.connection.write(b"%d:%b" % (len(body), body))
        self.connection.flush()
        _, _, error, result = self.receive_packet()
        assert not error, error["message"]
        return result.get("value") if isinstance(result, dict) else result

    def evaluate_expression(self, expression):
        return self.send_command("ExecuteScript", script=f"return {expression}", args=[])

    def wait_for_element(self, xpath):
        """Wait until an element matches `xpath`, and return the reference of the first match."""
        return wait_until(lambda: self.send_command("FindElements", using="xpath", value=xpath))[0][
            ELEMENT_KEY
        ]

    def click_button(self, label):
        element = self.wait_for_element(f'//button[.="{label}"][not(@aria-disabled="true")]')
        self.send_command("ElementClick", id=element)

    def type_text(self, text):
        actions = [{"type": event, "value": key} for key in text for event in ("keyDown", "keyUp")]
        self.send_command("PerformActions", actions=[{"type": "key", "id": "keys", "actions": actions}])


@contextmanager
def launch_firefox(executable, profile_directory):
    """Run a headless Firefox in `profile_directory`, and yield a MarionetteClient that is connected to it."""
    (profile_directory / "user.js").write_text('user_pref("marionette.port", 0);', encoding="utf-8")
    port_file = profile_directory / "MarionetteActivePort"
    command = [executable, "--headless", "--marionette", "--no-remote", "--profile", profile_directory]
    environment = os.environ | {"HOME": str(profile_directory)}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            port = int(wait_until(lambda: port_file.exists() and port_file.read_bytes()))
            with (
                socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS) as client_socket,
                client_socket.makefile("rwb") as connection,
            ):
                yield MarionetteClient(connection)
        finally:
            process.terminate()
