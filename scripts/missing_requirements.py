"""Prints what pip should add to a system that has its own torch, numpy and OpenCV.

pip cannot see an OpenCV from apt or JetPack, and would upgrade numpy underneath them all.
"""

import sys
from importlib.metadata import requires, version
from importlib.util import find_spec

from packaging.requirements import Requirement

SYSTEM_BUILDS = {"opencv-python-headless": "cv2", "onnxruntime": "onnxruntime"}
EXTRAS = ("", *sys.argv[1].split(","))

for requirement in map(Requirement, requires("wdci_ros") or []):
    marker, requirement.marker = requirement.marker, None
    is_required = marker is None or any(marker.evaluate({"extra": extra}) for extra in EXTRAS)
    if is_required and not (
        requirement.name in SYSTEM_BUILDS and find_spec(SYSTEM_BUILDS[requirement.name])
    ):
        print(requirement)
for installed in filter(find_spec, ("numpy", "torch")):
    print(f"{installed}=={version(installed)}")
