"""A replacement for Switchify PC's bridge.py. The app runs it in its own Python, and it starts predictor.

It copies bytes between the app's pipes and predictor's, so predictor inherits neither of the app's. When the
app kills this process, the app's pipes therefore close at once, and predictor reads end of file and exits.
"""

import os
import subprocess
import sys
import threading

PREDICTOR = "predictor"  # the command's full path, unless it is on the app's PATH
CREATE_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # otherwise Windows opens a console


def copy_bytes(input_fd: int, output_fd: int) -> None:
    """Copy from `input_fd` to `output_fd` until end of file or a broken pipe, then close `output_fd`."""
    try:
        while data := os.read(input_fd, 65536):
            while data:
                data = data[os.write(output_fd, data) :]
    except OSError:
        pass  # the reader has closed its end
    os.close(output_fd)


request_read_fd, request_write_fd = os.pipe()
with subprocess.Popen(
    [PREDICTOR, "bridge"], stdin=request_read_fd, stdout=subprocess.PIPE, creationflags=CREATE_NO_WINDOW
) as process:
    os.close(request_read_fd)
    threading.Thread(target=copy_bytes, args=(sys.stdin.fileno(), request_write_fd), daemon=True).start()
    copy_bytes(process.stdout.fileno(), sys.stdout.fileno())
os._exit(process.returncode)  # a normal exit could block on the thread that reads standard input
