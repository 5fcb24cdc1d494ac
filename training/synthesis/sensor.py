"""A physical camera model: photon noise, defects, gain and image processing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.random import Generator

from wdci_ros.camera.images import Image
from wdci_training.synthesis.cameras import Mosaic, draw_gaussian, log_uniform, quantise, to_srgb

_TARGET_LEVEL, _RESPONSE, _MAX_GAIN = (
    0.16,
    0.25,
    9,
)  # auto-gain's mean light, share a frame, and stops


@dataclass(frozen=True)
class FixedPattern:
    """Per-pixel defects, which are constant over frames."""

    serial: int
    offset: float  # electrons
    column_offset: float
    response: float  # the standard deviation of the pixel response
    hot_share: float

    def __call__(self, electrons: Image) -> Image:
        """From the light's mean electrons to each pixel's."""
        rng = np.random.default_rng(self.serial)
        unit_noise = draw_gaussian(rng, *electrons.shape)
        response = 1 + self.response * unit_noise[::-1, ::-1]
        with_defects = electrons * response + self.offset * unit_noise
        with_defects += self.column_offset * draw_gaussian(rng, 1, electrons.shape[1])
        hot = rng.integers(with_defects.size, size=rng.poisson(self.hot_share * with_defects.size))
        with_defects.flat[hot] += rng.exponential(40, len(hot))
        return np.asarray(with_defects)


@dataclass(frozen=True)
class Sensor:
    """A physical camera, `stops` under-exposed. Noise figures are in electrons."""

    stops: float = 5.0
    full_well: float = 6000.0  # at the white level, so analogue gain lowers it
    read_noise: float = 2.5
    row_noise: float = 0.3
    column_noise: float = 0.0
    white_balance: tuple[float, float, float] = (1.9, 1.0, 1.7)
    colour_cast: tuple[float, float, float] = (1.0, 1.0, 1.0)
    black_level: float = 0.0  # what its subtraction leaves behind
    converter_bits: int = 12
    mosaic: Mosaic = field(default_factory=Mosaic)
    gamma: float | None = None  # None is the sRGB curve; 1 is no curve
    output_bits: int = 8
    jpeg_quality: int | None = None
    gain: float = 0.0  # stops of amplification before the converter
    digital_gain: float = 1.0  # a factor on the finished 8-bit image
    pedestal: float = 0.0  # the output for black, in 0..1
    is_lsb_aligned: bool = False  # of a 16-bit word, where `output_bits` is under 16
    pattern: FixedPattern | None = None
    filtering: Callable[[Image], Image] | None = None  # the camera's own, after the tone curve

    @classmethod
    def draw(cls, rng: Generator, stops: float | None = None) -> "Sensor":
        stops = rng.triangular(1.5, 5, 7.5) if stops is None else stops
        full_well = max(log_uniform(rng, 800, 16000), 12 * 2**stops)
        if stops < 3.5 and rng.random() < 0.6:  # automatic exposure has raised the gain
            full_well = log_uniform(rng, 60, 600) * 2**stops
        read_noise = log_uniform(rng, 1, 6)
        red, blue = np.exp(rng.normal(0, 0.04, 2))
        sensor = cls(
            stops=float(stops),
            full_well=float(full_well),
            read_noise=read_noise,
            row_noise=read_noise * rng.uniform(0, 0.25),
            white_balance=(rng.uniform(1, 2.4), 1.0, rng.uniform(1, 2.4)),
            colour_cast=(float(red), 1.0, float(blue)),
            black_level=rng.normal(0.2, 0.7) * read_noise if rng.random() < 0.2 else 0.0,
            converter_bits=int(rng.choice([10, 12, 12])),
            mosaic=Mosaic.draw(rng),
            gamma=rng.uniform(2.0, 2.25) if rng.random() < 0.2 else None,
            output_bits=16 if rng.random() < 0.1 else 8,
            jpeg_quality=int(rng.integers(75, 98)) if rng.random() < 0.07 else None,
        )
        if stops < 3.5 and rng.random() < 0.3:
            return replace(sensor, gamma=1.0, jpeg_quality=None)
        return sensor

    @classmethod
    def draw_robot(cls, rng: Generator, stops: float | None = None) -> "Sensor":
        """As robots have them: often behind auto-gain, or linear, or with a black level."""
        sampled_stops = rng.triangular(2, 5.5, 9.5)
        stops = sampled_stops if stops is None else stops
        sensor = cls.draw(rng, 5)
        noise, hot_share = sensor.read_noise, log_uniform(rng, 1e-5, 5e-4) * (rng.random() < 0.4)
        offset, column, response = rng.uniform(0, [0.6 * noise, 0.25 * noise, 0.015]).tolist()
        sensor = replace(
            sensor,
            stops=float(stops),
            full_well=max(log_uniform(rng, 2000, 24000), 7 * 2**stops),
            converter_bits=12 if stops < 7 else 14,
            gamma=rng.uniform(2.0, 2.3) if rng.random() < 0.4 else None,
            pattern=FixedPattern(int(rng.integers(2**31)), offset, column, response, hot_share),
        )
        gain_deficit = rng.uniform(0, 1.2) if rng.random() < 0.7 else rng.uniform(1, 3)
        gain, kind = max(stops - gain_deficit, 0), rng.random()
        if kind < 0.24:
            sensor = replace(sensor, gain=gain, full_well=min(sensor.full_well, 700 * 2**stops))
        elif kind < 0.34 and stops > 3:
            sensor = replace(sensor, digital_gain=2 ** (gain / 2.2), output_bits=8)
        elif kind < 0.46:
            bits = int(rng.choice([10, 12, 12, 14, 16]))
            sensor = replace(
                sensor,
                gamma=1.0,
                gain=max(stops - bits + 5, gain * (rng.random() < 0.3)),
                converter_bits=bits,
                output_bits=bits,
                is_lsb_aligned=rng.random() < 0.6,
                jpeg_quality=None,
            )
        if rng.random() < 0.2 and sensor.digital_gain == 1:
            sensor = replace(sensor, pedestal=rng.choice([16, rng.uniform(2, 18)]) / 255)
        return sensor

    def for_view(self, view: int) -> "Sensor":
        """The same sensor with the fixed pattern of one view."""
        pattern = self.pattern and replace(self.pattern, serial=self.pattern.serial + view)
        return replace(self, pattern=pattern)

    def in_daylight(self) -> "Sensor":
        """The same sensor with enough light, as a plain 8-bit camera."""
        plain = Sensor(0, max(self.full_well, 6000), self.read_noise, self.row_noise)
        return replace(plain, white_balance=self.white_balance, mosaic=self.mosaic)

    @property
    def saturation(self) -> float:
        """The light at which the image clips, where a well-exposed white is 1."""
        return float(2 ** (self.stops - self.gain) / self.digital_gain**2.2)

    @property
    def scale(self) -> float:
        """The share of its word's range that the output uses."""
        return (2**self.output_bits - 1) / 65535 if self.is_lsb_aligned else 1.0

    def __call__(self, radiance: Image, rng: Generator) -> Image:
        height, width, channels = radiance.shape
        sensitivity = tuple(
            channel_cast / gain
            for channel_cast, gain in zip(self.colour_cast, self.white_balance, strict=True)
        )
        electrons = self.mosaic.sample(radiance, sensitivity) * (self.full_well * 2**-self.stops)
        # Shot and read noise together are close to Gaussian, which is far cheaper to draw.
        noise = np.sqrt(electrons + self.read_noise**2) * draw_gaussian(rng, height, width)
        electrons = noise + (self.pattern(electrons) if self.pattern else electrons)
        electrons += self.row_noise * draw_gaussian(rng, height, 1) + self.black_level
        electrons += self.column_noise * draw_gaussian(rng, 1, width)
        # A linear sensor's pedestal keeps the noise below black. A tone curve cuts that off.
        linear_pedestal = self.pedestal if self.gamma == 1 else 0.0
        raw = quantise(
            electrons / (self.full_well * 2**-self.gain) + linear_pedestal, self.converter_bits
        )
        linear: Image = self.mosaic.demosaic(raw, channels) - linear_pedestal
        if channels == 3:
            linear = cv2.transform(linear, np.diag(self.white_balance))
        if self.gamma != 1:
            linear = (
                to_srgb(linear) if self.gamma is None else linear.clip(0, 1) ** (1 / self.gamma)
            )
        if self.filtering:
            linear = self.filtering(linear.astype(np.float32))
        if self.digital_gain != 1:
            linear = quantise(linear, 8) * self.digital_gain
        image = (linear + self.pedestal).clip(0, 1).astype(np.float32)
        if self.jpeg_quality is None:
            return quantise(image, self.output_bits) * self.scale
        stored = np.rint(image[..., ::-1] * 255).astype(np.uint8)
        _, data = cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])
        decoded = np.asarray(cv2.imdecode(data, cv2.IMREAD_UNCHANGED)).reshape(image.shape)
        return decoded[..., ::-1].astype(np.float32) / 255


@dataclass
class AutoGain:
    """A gain control loop, which brings the mean to mid-grey with a delay of a few frames."""

    sensor: Sensor

    def simulate_frame(self, light: Image, rng: Generator) -> Image:
        """Simulates both views. The loop is off for a sensor with no initial gain."""
        sensor = self.sensor
        views = np.stack([sensor.for_view(view)(light[view], rng) for view in (0, 1)])
        if sensor.gain:
            observed = np.minimum(light[0] * 2 ** (sensor.gain - sensor.stops), 1).mean()
            error = np.log2(_TARGET_LEVEL / max(observed, 1e-6))
            gain = np.clip(sensor.gain + _RESPONSE * error, 0.01, _MAX_GAIN)
            self.sensor = replace(sensor, gain=float(gain))
        return views


def draw_validation_sensor(stops: float) -> Sensor:
    """For validation. Training never draws column noise, an 11-bit converter or this curve."""
    return Sensor(stops, 2500, 2.5, 0.4, 0.3, (2.0, 1.0, 1.6), converter_bits=11, gamma=2.3)
