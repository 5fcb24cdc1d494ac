"""The `wdci` command. Each command's file imports heavy libraries only when it runs."""

import argparse
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module

from wdci_ros.cli.interpreter import use_own_python
from wdci_ros.errors import BAD_START, EnhancementError, WdciError, format_error, is_out_of_memory
from wdci_ros.extras import format_install_hint
from wdci_ros.runtime.allocator import keep_freed_memory

COMMANDS = {
    "everyday": ("node", "enhance", "bag", "eval", "rig", "align", "demo", "doctor"),
    "making test data": ("darken", "pack", "render"),
    "models": ("tune", "train", "export", "convert", "bench", "datapack"),
    "the papers' experiments": ("ablate", "exchange"),
}


def create_parser(command_name: str = "") -> argparse.ArgumentParser:
    """Only the chosen command gets its options, since deriving them takes time."""
    top = argparse.ArgumentParser(
        "wdci",
        description="Low-light stereo enhancement for ROS 2.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = top.add_subparsers(
        required=True, metavar="COMMAND", help="one of those below; add --help for its options"
    )
    lines = []
    for group, names in COMMANDS.items():
        lines += ["", f"{group}:"]
        for name in names:
            module = import_module(f"wdci_ros.cli.{name}")
            lines.append(f"  {name:10}{module.__doc__}")
            command = commands.add_parser(name, description=module.__doc__)
            command.set_defaults(run=module.run)
            if name == command_name:
                module.add_arguments(command)
    top.epilog = "\n".join(lines[1:])
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    is_node = tokens[:1] == ["node"]
    argument_count = (
        tokens.index("--ros-args") if "--ros-args" in tokens and is_node else len(tokens)
    )
    keep_freed_memory()
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # we report its failures ourselves
    try:
        with _handle_stop_signals():
            provided = argparse.Namespace(ros_arguments=tokens[argument_count:])
            options = create_parser(*tokens[:1]).parse_args(tokens[:argument_count], provided)
            return int(options.run(options) or 0)
    except KeyboardInterrupt as interrupt:
        if is_node:  # a signal is the node's normal way to exit
            return 0
        print("wdci: interrupted", file=sys.stderr)
        return 128 + int(interrupt.args[0] if interrupt.args else signal.SIGINT)
    except Exception as error:
        if not (reason := _explain_error(error)):
            raise
        print(f"wdci: {reason}", file=sys.stderr)
        return BAD_START if is_node else 1


def entry(*first: str) -> int:
    """The entry point of the installed scripts."""
    use_own_python()
    return main([*first, *sys.argv[1:]])


def _explain_error(error: Exception) -> str | None:
    """The message for a user error, or None for a bug, which keeps its traceback."""
    if is_out_of_memory(error):
        return "out of memory; close other programs, or use smaller images, --scale or batch"
    if isinstance(error, ModuleNotFoundError):
        return format_install_hint(error.name or "")
    if isinstance(error, BrokenExecutor):
        return "a worker process was killed, most likely for lack of memory"
    return (
        format_error(error) if isinstance(error, WdciError | EnhancementError | OSError) else None
    )


@contextmanager
def _handle_stop_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind as Ctrl-C does, unless they are ignored, as under nohup."""

    def on_signal(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, on_signal))
        yield
