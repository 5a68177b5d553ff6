"""The `spanwatch` command."""

import atexit
import gc
import io
import logging
import sys

from spanwatch_shared.errors import InputError, SpanwatchError


def main() -> None:
    # TensorFlow makes millions of lasting objects. Looking for garbage among them, as it loads and at exit, takes 1 s.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        from spanwatch_host.cli.app import make_app
        from spanwatch_host.cli.flags import WarningFormatter, with_flags

        app = make_app(*sys.argv[1:2])
        if logging.lastResort:
            logging.lastResort.setFormatter(WarningFormatter(app))
        app()
    except ModuleNotFoundError as missing:
        from spanwatch_host.cli.extras import explain_missing

        _fail(explain_missing(missing), 2)
    except InputError as error:
        _fail(with_flags(str(error), app), 2)
    except SpanwatchError as error:
        _fail(with_flags(str(error), app), 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except MemoryError:
        _fail(
            "This machine has too little memory for the job. Give it less at once, or run it on a larger one.",
            1,
        )
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)


def _fail(message: str, code: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(code)
