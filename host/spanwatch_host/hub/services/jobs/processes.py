"""Does heavy work in a process of its own, at low priority, so that ingest never waits for it.

The hub writes the request as one line of JSON. The process answers in lines of JSON, and ends when the hub does.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from spanwatch_host.hub.services.jobs.records import describe_error
from spanwatch_host.running.progress import Progress, silent
from spanwatch_shared.errors import InputError, SpanwatchError

_NICE = 5


class _Progressed(msgspec.Struct, tag=True):
    message: str


class _Answered(msgspec.Struct, tag=True):
    answer: Any


class _Failed(msgspec.Struct, tag=True):
    error: str
    is_bad_input: bool = False


_Message = _Progressed | _Answered | _Failed
_DECODER: msgspec.json.Decoder[_Message] = msgspec.json.Decoder(_Message)


class Processes:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def run(self, module: str, request: object, progress: Progress = silent) -> Any:
        """Hand a request to a module that calls `serve`, and return its answer or raise its error."""
        with self._lock:
            if self._closed:
                raise SpanwatchError("The hub is stopping. Try again when it is back.")
            command = [sys.executable, "-P", "-m", module]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self._running.add(process)
        try:
            outcome = _converse(process, request, progress)
        finally:
            with self._lock:
                self._running.discard(process)
        if outcome is None:
            raise SpanwatchError(
                f"Its process ended with code {process.returncode}. See the hub's log and memory."
            )
        if isinstance(outcome, _Failed):
            raise (InputError if outcome.is_bad_input else SpanwatchError)(outcome.error)
        return outcome.answer

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._running:
                process.kill()


def _converse(
    process: subprocess.Popen[bytes], request: object, progress: Progress
) -> _Answered | _Failed | None:
    assert process.stdin and process.stdout
    outcome = None
    with suppress(BrokenPipeError), process:
        process.stdin.write(msgspec.json.encode(request) + b"\n")
        process.stdin.flush()
        for line in process.stdout:
            with suppress(
                msgspec.DecodeError
            ):  # A library may print as it loads, and a kill can cut a line short.
                message = _DECODER.decode(line)
                if isinstance(message, _Progressed):
                    progress(message.message)
                else:
                    outcome = message
        process.wait()  # Closing its input first would end it before it has tidied up.
    process.wait()
    return outcome


def serve(request_type: Any, work: Callable[[Any, Progress], object]) -> None:
    """Do one request from `Processes.run`. It is for the main thread of the process that the hub has started."""
    if hasattr(os, "nice"):
        os.nice(_NICE)
    # A terminal and systemd signal the whole group. The hub must end the process itself, or it would count a failure.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(50_000)  # TensorFlow makes millions of lasting objects.
    request = msgspec.json.decode(sys.stdin.buffer.readline(), type=request_type)
    threading.Thread(target=_exit_with_the_hub, daemon=True).start()

    def send(message: _Message) -> None:
        sys.stdout.buffer.write(b"\n" + msgspec.json.encode(message) + b"\n")
        sys.stdout.buffer.flush()

    try:
        send(_Answered(work(request, lambda message: send(_Progressed(message)))))
    except Exception as error:
        send(_Failed(describe_error(error), isinstance(error, InputError)))
        if not isinstance(error, SpanwatchError):
            raise  # The traceback goes to the hub's log.
    finally:
        gc.freeze()


def _exit_with_the_hub() -> None:
    """Wait for the hub's end of the pipe to close. An orphan would race the job that the next hub resumes."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
