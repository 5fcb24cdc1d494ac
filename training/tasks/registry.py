"""Which task trains which architecture."""

from wdci_training.tasks.base import Task
from wdci_training.tasks.live import LiveTask
from wdci_training.tasks.papers import DciTask, WdciTask

TASKS: dict[str, type[Task]] = {"wdci-live": LiveTask, "wdci": WdciTask, "dci": DciTask}
