"""What /diagnostics says of the scene: light, noise, gain, depth and covered lenses."""

from wdci_ros.camera.images import compute_mean_level
from wdci_ros.camera.scene_statistics import describe_blank_views, measure_view
from wdci_ros.pipeline import Output

_COLLAPSE_RATIO = 0.3  # of the usual share of valid depth
_MIN_VALID_SHARE = 0.05
_MEAN_SHARE_WEIGHT = 0.1  # of each report, in the moving average


class SceneMonitor:
    """It looks at one pair for each report, so it costs the stream next to nothing."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        self.warning = ""
        self._mean_share = 0.0

    def update(self, output: Output) -> None:
        (left, right), result = output.views.images, output.result
        statistics = [measure_view(view) for view in ([left] if left is right else [left, right])]
        gain = compute_mean_level(result.left) / max(compute_mean_level(left), 1e-6)
        self.values = {
            "light_level": f"{statistics[0].level:.4f}",
            "noise_level": f"{statistics[0].noise:.4f}",
            "applied_gain": f"{gain:.2f}",
        }
        self.warning = describe_blank_views(statistics)
        if not result.maps:
            return
        share = result.estimate_valid_share()
        self.values["valid_depth_share"] = f"{share:.3f}"
        if share >= max(_COLLAPSE_RATIO * self._mean_share, _MIN_VALID_SHARE):
            weight = _MEAN_SHARE_WEIGHT if self._mean_share else 1
            self._mean_share += weight * (share - self._mean_share)
        elif not self.warning:
            baseline_text = f", against {self._mean_share:.0%} before" * bool(self._mean_share)
            cause = "the scene may be too dark or too plain, or the rig misaligned"
            self.warning = f"only {share:.0%} of the depth is valid{baseline_text}: {cause}"
