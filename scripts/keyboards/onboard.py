"""Type a sentence by clicking the keys of Onboard, with examples/onboard.py, and check that it is learned.

usage: xvfb-run -s "-screen 0 900x420x24" dbus-run-session /usr/bin/python3 THIS_FILE SCREENSHOT_PATH
It needs Debian's onboard, xvfb, xdotool, at-spi2-core and imagemagick, and predictor on the PATH.
"""

import gc
import os
import runpy
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path
from typing import Any

SENTENCE = "Could you open the window for Zuzana"
UNKNOWN_WORD = SENTENCE.split()[-1]  # out of vocabulary
ADAPTER_PATH = Path(__file__).parents[2] / "examples" / "onboard.py"
INPUT_DELAY_SECONDS = 1.5  # for a click to reach the editor, and the new text to reach Onboard
STARTUP_DELAY_SECONDS = 20  # for Onboard and the editor to load
GSETTINGS_KEYFILE = """
[org/gnome/desktop/interface]
toolkit-accessibility=true
[org/onboard]
use-system-defaults=false
layout='Compact'
[org/onboard/typing-assistance/word-suggestions]
enabled=true
spelling-suggestions-enabled=false
[org/onboard/window/landscape]
x=0
y=90
width=900
height=330
"""
EDITOR_SOURCE = """
import gi
gi.require_version("Gtk", "3.0")
from gi.repository import Gtk
window = Gtk.Window(title="editor", default_width=900, default_height=90)
window.add(Gtk.TextView(left_margin=20, top_margin=30))
window.show_all()
Gtk.main()
"""


def run_xdotool(*arguments: object) -> None:
    subprocess.run(["xdotool", *map(str, arguments)], check=True)
    time.sleep(INPUT_DELAY_SECONDS)


def click_key(widget: Any, key: Any) -> None:
    x, y = key.get_canvas_rect().get_center()
    _, left, top = widget.get_window().get_origin()
    run_xdotool("mousemove", round(left + x), round(top + y), "click", 1)


def type_sentence(widget: Any, screenshot_path: str) -> int:
    """Type SENTENCE, save a screenshot to `screenshot_path`, and return the number of suggestions clicked."""
    suggestion_count = 0
    for word in SENTENCE.split():
        for letter in f"{word} ":
            keys = [item for item in widget.get_layout().iter_visible_items() if item.is_key()]
            suggestion_keys = [key for key in keys if key.id.startswith("prediction")]
            if suggestion_key := next((key for key in suggestion_keys if key.get_label() == word), None):
                subprocess.run(["import", "-window", "root", screenshot_path], check=True)
                click_key(widget, suggestion_key)
                suggestion_count += 1
                break
            for name in ["LFSH"] * letter.isupper() + ["SPCE" if letter == " " else letter.upper()]:
                click_key(widget, next(key for key in keys if name in (key.id, str(key.get_label()).upper())))
    return suggestion_count


def check_integration(screenshot_path: str) -> None:
    """Type SENTENCE into the editor, and assert that predictor supplied suggestions and learned it."""
    time.sleep(STARTUP_DELAY_SECONDS)
    widget = next(instance for instance in gc.get_objects() if type(instance).__name__ == "KeyboardWidget")
    run_xdotool("search", "--sync", "--name", "^editor$", "windowfocus")
    suggestion_count = type_sentence(widget, screenshot_path)
    typed_text = widget.keyboard.text_context.get_context()
    assert sys.modules["__main__"].client.is_ready, "the suggestions came from Onboard's built-in predictor"
    run_xdotool("search", "--name", "^editor$", "windowunmap")  # Onboard learns when a field loses the focus
    time.sleep(INPUT_DELAY_SECONDS)
    is_learned = UNKNOWN_WORD in subprocess.check_output(["predictor", "profile", "export"], text=True)
    print(
        f"{typed_text!r}: {suggestion_count} suggestions clicked; {UNKNOWN_WORD} learned: {is_learned}",
        flush=True,
    )
    assert typed_text.strip() == SENTENCE
    assert suggestion_count
    assert is_learned


def main(screenshot_path: str) -> None:
    home = tempfile.TemporaryDirectory()
    settings_path = Path(home.name, "glib-2.0", "settings", "keyfile")
    settings_path.parent.mkdir(parents=True)
    settings_path.write_text(GSETTINGS_KEYFILE)
    os.environ.update(GSETTINGS_BACKEND="keyfile", XDG_CONFIG_HOME=home.name, XDG_DATA_HOME=home.name)
    os.environ.pop("PREDICTOR_HOME", None)  # so that a new profile is created in XDG_DATA_HOME
    editor = subprocess.Popen([sys.executable, "-c", EDITOR_SOURCE])

    def run_check_and_exit() -> None:
        exit_status = 1
        try:
            check_integration(screenshot_path)
            exit_status = 0
        except Exception:
            traceback.print_exc()
        editor.kill()
        home.cleanup()
        os._exit(exit_status)

    threading.Thread(target=run_check_and_exit, daemon=True).start()
    del sys.argv[1:]
    runpy.run_path(str(ADAPTER_PATH), run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1])
