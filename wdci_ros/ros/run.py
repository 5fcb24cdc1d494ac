"""Start-up, spinning and shutdown of the node's process."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import NoReturn

from wdci_ros.errors import EnhancementError, WdciError, format_error
from wdci_ros.ros.transport import get_profile_environment


def _on_signals(action: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: action())


def run_node(arguments: Sequence[str]) -> NoReturn:
    # First of all, so that Ctrl-C is quiet even while torch is being imported.
    _on_signals(lambda: os._exit(0))
    os.environ.update(get_profile_environment())
    sys.setswitchinterval(0.001)  # frames must not queue behind a thread that is compiling

    import rclpy
    from rclpy.exceptions import InvalidTopicNameException
    from rclpy.signals import SignalHandlerOptions

    from wdci_ros.ros.node import StereoEnhancer
    from wdci_ros.ros.spinning import Spinner

    code, stop = 0, threading.Event()
    _on_signals(stop.set)
    try:
        rclpy.init(args=["wdci", *arguments], signal_handler_options=SignalHandlerOptions.NO)
        node = StereoEnhancer()
    # Rcl raises these for invalid arguments.
    except (RuntimeError, InvalidTopicNameException) as error:
        raise WdciError(format_error(error)) from error
    spinner = Spinner(node)
    try:
        while not stop.is_set():
            spinner.spin_one_period()
    except EnhancementError as error:
        node.get_logger().fatal(str(error))
        code = 1
    node.worker.stop(timeout=2)
    if not node.worker.is_alive:
        node.destroy_node()  # gives the shared memory back
        rclpy.shutdown()
    # A thread may be in a compiler or a hung driver, where Python's own exit would crash.
    sys.stdout.flush()
    os._exit(code)
